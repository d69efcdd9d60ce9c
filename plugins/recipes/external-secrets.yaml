# External Secrets Operator: ExternalSecret, SecretStore and ClusterSecretStore.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: external-secrets-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - &secret
        apiVersion: external-secrets.io/v1
        kind: ExternalSecret
        failed: status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')
        current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        message: status.conditions.filter(c, c.type == 'Ready')[0].message
      - {<<: *secret, kind: SecretStore}
      - {<<: *secret, kind: ClusterSecretStore}
