# RabbitMQ Cluster Operator: RabbitmqCluster.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: rabbitmq-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: rabbitmq.com/v1beta1
        kind: RabbitmqCluster
        failed: status.conditions.exists(c, c.type == 'ReconcileSuccess' && c.status == 'False')
        current: >-
          ['AllReplicasReady', 'ClusterAvailable'].all(wanted,
            status.conditions.exists(c, c.type == wanted && c.status == 'True'))
        message: >-
          status.conditions.filter(c, c.type != 'NoWarnings' && c.status != 'True')
          .map(c, c.?message.orValue(c.type)).join('; ')
