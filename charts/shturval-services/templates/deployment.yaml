{{- $elects := or .Values.leaderElection (gt (int .Values.replicaCount) 1) }}
{{- $metricsSecret := and .Values.metrics.enabled .Values.metrics.secure .Values.metrics.existingSecret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shturval-services-controller-manager
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shturval.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "shturval.selector" . | nindent 6 }}
  strategy:
    {{- if .Values.strategy }}
    {{- toYaml .Values.strategy | nindent 4 }}
    {{- else }}
    type: RollingUpdate
    {{- /* Without a Lease two Pods would both act, and on the host's network they would want the same ports. */}}
    {{- if and $elects (not .Values.hostNetwork) }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- end }}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (include "shturval.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: shturval-services-controller-manager
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      {{- /* That also means the node's DNS, which works before the cluster's does. */}}
      hostNetwork: true
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: shturval-services
          image: {{ include "shturval.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --health-probe-bind-address=:{{ .Values.probes.port }}
            {{- if $elects }}
            - --leader-elect
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-bind-address=:{{ .Values.webhook.port }}
            - --webhook-cert-path=/certs/webhook
            {{- end }}
            {{- if .Values.metrics.enabled }}
            - --metrics-bind-address=:{{ .Values.metrics.port }}
            - --metrics-secure={{ .Values.metrics.secure }}
            {{- end }}
            {{- if $metricsSecret }}
            - --metrics-cert-path=/certs/metrics
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: ENABLE_WEBHOOKS
              value: {{ quote .Values.webhook.enabled }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: probes, containerPort: {{ .Values.probes.port }}}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- end }}
          {{- /* Patient, because a restart interrupts Helm. */}}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- range $field := list "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: helm, mountPath: /helm}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.webhook.enabled }}
            - {name: webhook-cert, mountPath: /certs/webhook, readOnly: true}
            {{- end }}
            {{- if $metricsSecret }}
            - {name: metrics-cert, mountPath: /certs/metrics, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: helm, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- /* Optional, because the cert-manager that writes them may be a service that this Pod has yet to install. */}}
        {{- if .Values.webhook.enabled }}
        - name: webhook-cert
          secret: {secretName: {{ include "shturval.webhookSecret" . | quote }}, optional: true}
        {{- end }}
        {{- with $metricsSecret }}
        - name: metrics-cert
          secret: {secretName: {{ quote . }}, optional: true}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
