{{- /*
Templates, because Helm never upgrades a chart's crds/ folder. Kept, because deleting a CRD deletes every service.
definitions/ is a link to the generated files; `helm package` copies them in.
*/}}
{{- range $path, $_ := required "definitions/ is empty: it must link to the crds/ folder" (.Files.Glob "definitions/*.yaml" | default nil) }}
{{- $crd := $.Files.Get $path | fromYaml }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
