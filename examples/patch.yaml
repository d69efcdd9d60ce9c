apiVersion: ops.shturval.tech/v1beta2
kind: ShturvalServicePatch
metadata:
  name: ingress-tuning
spec:
  shturvalServiceConfigName: ingress
  customvalues:
    replicas: 3
    # Deletes the service's own greeting, so that the chart's default returns.
    -greeting: ""
