# Strimzi: Kafka, KafkaTopic and KafkaUser. Not the whole group, since a KafkaNodePool never reports Ready.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: strimzi-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - &kafka
        apiVersion: kafka.strimzi.io/v1beta2
        kind: Kafka
        suspended: status.conditions.exists(c, c.type == 'ReconciliationPaused' && c.status == 'True')
        inProgress: >-
          status.conditions.exists(c, c.type == 'NotReady' && c.?reason.orValue('') in ['Creating', 'Deploying'])
        # The Topic Operator reports Ready as false; the others add NotReady.
        failed: >-
          status.conditions.exists(c, c.type == 'NotReady' && c.status == 'True'
            || c.type == 'Ready' && c.status == 'False')
        current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        message: status.conditions.filter(c, c.type in ['Ready', 'NotReady'])[0].message
      - {<<: *kafka, kind: KafkaTopic}
      - {<<: *kafka, kind: KafkaUser}
