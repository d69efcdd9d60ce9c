{{- if .Values.webhook.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: shturval-services-webhook-service
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shturval.labels" . | nindent 4 }}
spec:
  selector: {{- include "shturval.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
{{- end }}
{{- if .Values.metrics.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: shturval-services-metrics-service
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "shturval.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  selector: {{- include "shturval.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
{{- end }}
