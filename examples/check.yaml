apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: two-are-enough
spec:
  source: {builtin: cel}
  selector: {services: [ingress]}
  settings:
    checks:
      - apiVersion: apps/v1
        kind: Deployment
        current: status.readyReplicas >= 2
