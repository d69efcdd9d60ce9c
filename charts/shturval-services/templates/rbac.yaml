apiVersion: v1
kind: ServiceAccount
metadata:
  name: shturval-services-controller-manager
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shturval.labels" . | nindent 4 }}
---
# A chart may hold any object, roles included, so nothing less will do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shturval-services-cluster-admin
  labels: {{- include "shturval.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: shturval-services-controller-manager
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shturval-services-metrics-reader
  labels: {{- include "shturval.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- with .Values.metrics.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shturval-services-metrics-reader
  labels: {{- include "shturval.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: shturval-services-metrics-reader
subjects:
  {{- range . }}
  - kind: ServiceAccount
    name: {{ quote .name }}
    namespace: {{ quote .namespace }}
  {{- end }}
{{- end }}
