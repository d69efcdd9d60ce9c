{{- range .Values.objects }}
---
{{ toYaml . }}
{{- end }}
{{- range $hook, $image := .Values.hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $hook }}
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: {{ $image }}}]
{{- end }}
---
{{ tpl (.Values.raw | default "") . }}
