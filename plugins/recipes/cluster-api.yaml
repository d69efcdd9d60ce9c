# Cluster API: Cluster. Its summary condition is Ready up to v1beta1, and Available from v1beta2.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: cluster-api-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: cluster.x-k8s.io/v1beta2
        kind: Cluster
        suspended: spec.?paused.orValue(false) || 'cluster.x-k8s.io/paused' in metadata.annotations
        failed: >-
          status.phase == 'Failed'
          || status.conditions.exists(c, c.type == 'Ready' && c.status == 'False' && c.?severity.orValue('') == 'Error')
        current: >-
          status.phase == 'Provisioned'
          && status.conditions.exists(c, c.type in ['Ready', 'Available'] && c.status == 'True')
        message: >-
          spec.?paused.orValue(false) || 'cluster.x-k8s.io/paused' in metadata.?annotations.orValue({}) ? 'paused'
          : ([status.phase] + status.conditions.filter(c, c.type in ['Ready', 'Available'] && c.status != 'True')
            .map(c, has(c.message) ? c.message : c.reason)).join(': ')
