# /ready answers. The Secret shop-probe, in the namespace of the service, has `token` and `ca.crt`.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: shop-ready
spec:
  source: {builtin: probe}
  selector: {services: [shop]}
  settings:
    probes:
      - name: ready
        every: 30s
        http:
          url: https://${name}.${namespace}.svc/ready
          secret: shop-probe
