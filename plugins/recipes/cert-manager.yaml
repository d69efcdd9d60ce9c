# cert-manager: Certificate, Issuer and ClusterIssuer.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: cert-manager-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: cert-manager.io/v1
        kind: Certificate
        # A renewal leaves Ready true, and the old certificate in use, so it does not hold the service back.
        inProgress: >-
          status.conditions.exists(c, c.type == 'Ready' && has(c.observedGeneration)
            && c.observedGeneration < metadata.generation)
          || status.conditions.exists(c, c.type == 'Issuing' && c.status == 'True')
            && !status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        failed: status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')
        current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        # Why an attempt failed is in Issuing; Ready only says that there is no certificate.
        message: >-
          (status.conditions.filter(c, c.type == 'Issuing') + status.conditions.filter(c, c.type == 'Ready'))[0].message
      - &issuer
        apiVersion: cert-manager.io/v1
        kind: Issuer
        inProgress: >-
          status.conditions.exists(c, c.type == 'Ready' && has(c.observedGeneration)
            && c.observedGeneration < metadata.generation)
        failed: status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')
        current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        message: status.conditions.filter(c, c.type == 'Ready')[0].message
      - {<<: *issuer, kind: ClusterIssuer}
