{{- /* Names are fixed, not derived from the release: a cluster has one operator, under the standard names. */ -}}

{{- define "shturval.selector" -}}
app.kubernetes.io/name: shturval-services
control-plane: controller-manager
{{- end }}

{{- define "shturval.labels" -}}
{{ include "shturval.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "shturval.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "shturval.webhookSecret" -}}
{{ .Values.webhook.existingSecret | default "shturval-services-webhook-server-cert" }}
{{- end }}

{{- /* Where the webhooks' certificate comes from: "secret", "cert-manager", or nothing if there is none. */ -}}
{{- define "shturval.certificateSource" -}}
{{- $wanted := toString .Values.webhook.certManager.enabled }}
{{- $exists := .Capabilities.APIVersions.Has "cert-manager.io/v1/Certificate" }}
{{- if not .Values.webhook.enabled }}
{{- else if .Values.webhook.existingSecret -}}
secret
{{- else if or (eq $wanted "true") (and (eq $wanted "auto") $exists) -}}
cert-manager
{{- end }}
{{- end }}
