{{- if eq (include "shturval.certificateSource" .) "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: shturval-services-serving-cert
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shturval.labels" . | nindent 4 }}
spec:
  secretName: {{ include "shturval.webhookSecret" . }}
  dnsNames:
    - shturval-services-webhook-service.{{ .Release.Namespace }}.svc
  {{- with .Values.webhook.certManager.issuerRef }}
  issuerRef: {{- toYaml . | nindent 4 }}
  {{- else }}
  issuerRef:
    kind: Issuer
    name: shturval-services-selfsigned-issuer
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: shturval-services-selfsigned-issuer
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shturval.labels" . | nindent 4 }}
spec:
  selfSigned: {}
  {{- end }}
{{- end }}
