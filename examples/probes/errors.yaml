# Under 1% of the requests fail. Without traffic the ratio is 0, and without the metric there is no telling.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: shop-errors
spec:
  source: {builtin: probe}
  selector: {services: [shop]}
  settings:
    probes:
      - name: errors
        every: 30s
        prometheus:
          url: http://prometheus.monitoring.svc:9090
          query: >-
            (sum(rate(http_requests_total{job="${name}", code=~"5.."}[5m])) or vector(0))
            / clamp_min(sum(rate(http_requests_total{job="${name}"}[5m])), 1e-9)
        healthy: value < 0.01
