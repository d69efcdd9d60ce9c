# The certificate in the Secret shop-tls is valid for 14 more days.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: shop-certificate
spec:
  source: {builtin: probe}
  selector: {services: [shop]}
  settings:
    probes:
      - name: certificate
        certificate: {secret: shop-tls}
        healthy: notAfter - now > duration('336h')
