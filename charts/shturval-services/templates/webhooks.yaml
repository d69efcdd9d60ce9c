{{- /*
Registered only when there is a certificate to serve them with. They fail open, because the operator installs the
network and the cert-manager that they need. A request for v1beta1 reaches them as v1beta2.
*/}}
{{- $source := include "shturval.certificateSource" . }}
{{- $service := dict "singular" "shturvalserviceconfig" "plural" "shturvalserviceconfigs" "version" "v1beta2" }}
{{- $patch := dict "singular" "shturvalservicepatch" "plural" "shturvalservicepatches" "version" "v1beta2" }}
{{- $repo := dict "singular" "shturvalrepoconfig" "plural" "shturvalrepoconfigs" "version" "v1beta2" }}
{{- $plugin := dict "singular" "shturvalplugin" "plural" "shturvalplugins" "version" "v1alpha1" }}
{{- $mutating := dict "type" "Mutating" "verb" "mutate" "kinds" (list $service) }}
{{- $validating := dict "type" "Validating" "verb" "validate" "kinds" (list $service $patch $repo $plugin) }}
{{- if $source }}
{{- range $configuration := list $mutating $validating }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .type }}WebhookConfiguration
metadata:
  name: shturval-services-{{ lower .type }}-webhook-configuration
  labels: {{- include "shturval.labels" $ | nindent 4 }}
  {{- if eq $source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/shturval-services-serving-cert
  {{- end }}
webhooks:
  {{- range .kinds }}
  - name: {{ $configuration.verb }}-{{ .singular }}.ops.shturval.tech
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    matchPolicy: Equivalent
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    clientConfig:
      {{- if eq $source "secret" }}
      caBundle: {{ required "webhook.existingSecret needs webhook.caBundle" $.Values.webhook.caBundle | b64enc }}
      {{- end }}
      service:
        name: shturval-services-webhook-service
        namespace: {{ $.Release.Namespace }}
        path: /{{ $configuration.verb }}-ops-shturval-tech-{{ .version }}-{{ .singular }}
    rules:
      - apiGroups: [ops.shturval.tech]
        apiVersions: [{{ .version }}]
        resources: [{{ .plural }}]
        operations: [CREATE, UPDATE]
  {{- end }}
{{- end }}
{{- end }}
