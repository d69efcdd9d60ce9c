{{- $metrics := .Values.metrics }}
{{- /* `helm upgrade --reuse-values` may come from a version of the chart that has no dashboard. */}}
{{- $dashboard := $metrics.dashboard | default dict }}
{{- if and (not $metrics.enabled) (or $metrics.serviceMonitor.enabled $metrics.prometheusRule.enabled $dashboard.enabled) }}
{{- fail "metrics.serviceMonitor, metrics.prometheusRule and metrics.dashboard need metrics.enabled" }}
{{- end }}
{{- if $metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: shturval-services
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "shturval.labels" . | fromYaml) ($metrics.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "shturval.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ $metrics.serviceMonitor.interval }}
      # Or Prometheus would put the name of the Kubernetes Service in the `service` label.
      honorLabels: true
      {{- if $metrics.secure }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig: {{- $metrics.serviceMonitor.tlsConfig | default (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
      {{- end }}
{{- end }}
{{- if $metrics.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: shturval-services
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "shturval.labels" . | fromYaml) ($metrics.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shturval-services-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "shturval.labels" . | fromYaml) ($dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  shturval-services.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
