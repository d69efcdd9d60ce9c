# mariadb-operator: MariaDB.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: mariadb-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: k8s.mariadb.com/v1alpha1
        kind: MariaDB
        suspended: spec.suspend
        # Ready is also false during a restore, a resize or a rollout; only this reason is an error.
        failed: status.conditions.exists(c, c.type == 'Ready' && c.status == 'False' && c.reason == 'Failed')
        current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        message: status.conditions.filter(c, c.type == 'Ready')[0].message
