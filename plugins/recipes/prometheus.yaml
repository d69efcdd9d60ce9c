# Prometheus Operator: Prometheus and Alertmanager. Not the whole group, since monitors and rules have no Available.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: prometheus-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - &prometheus
        apiVersion: monitoring.coreos.com/v1
        kind: Prometheus
        suspended: spec.paused
        inProgress: status.conditions.exists(c, has(c.observedGeneration) && c.observedGeneration < metadata.generation)
        # Available has a third value, Degraded, while only some Pods are ready. Every rollout passes through it.
        failed: status.conditions.exists(c, c.type in ['Available', 'Reconciled'] && c.status == 'False')
        current: status.conditions.exists(c, c.type == 'Available' && c.status == 'True')
        message: >-
          spec.?paused.orValue(false) ? 'spec.paused is set'
          : status.conditions.filter(c, c.status != 'True').map(c, c.?message.orValue(c.reason)).join('; ')
      - {<<: *prometheus, kind: Alertmanager}
