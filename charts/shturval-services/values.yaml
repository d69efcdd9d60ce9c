image:
  # The name that `make image` gives. Set it to where you pushed that image.
  repository: localhost/shturval-operator
  # Empty is the chart's appVersion.
  tag: ""
  # sha256:…; takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 1
# Always on with more than one replica.
leaderElection: true
# Replaces the Deployment's strategy.
strategy: {}
# A stopping operator lets its changes finish: a hook, a wait and another hook may take --helm-timeout (5m) each.
terminationGracePeriodSeconds: 960

# These come last, so they override the chart's own flags.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests:
    cpu: 100m
    memory: 300Mi

nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# For a cluster whose Pod network the operator has yet to install. Only the `privileged` Pod Security level allows it.
hostNetwork: false

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

probes:
  port: 8081

webhook:
  enabled: true
  port: 9443
  timeoutSeconds: 5
  certManager:
    # auto: if the cluster has cert-manager's API when this chart is installed or upgraded.
    enabled: auto
    # Empty is a self-signed Issuer that the chart makes.
    issuerRef: {}
  # In place of cert-manager: a kubernetes.io/tls Secret in the release's namespace, and its CA as PEM text.
  existingSecret: ""
  caBundle: ""

metrics:
  enabled: false
  port: 8443
  # HTTPS, for callers bound to the ClusterRole shturval-services-metrics-reader.
  secure: true
  # A kubernetes.io/tls Secret. Empty is a self-signed certificate.
  existingSecret: ""
  # The ServiceAccounts to bind to that role, each as {namespace, name}.
  readers: []
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # Empty skips verification, which a self-signed certificate cannot pass.
    tlsConfig: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar, which finds it by these labels.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
