# Once the check has passed, it must be bad for two minutes before it counts.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: shop-patient
spec:
  source: {builtin: probe}
  selector: {services: [shop]}
  for: 2m
  settings:
    probes:
      - name: up
        every: 30s
        http: {url: "http://${name}.${namespace}.svc/healthz"}
