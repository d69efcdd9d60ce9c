# Keycloak Operator: Keycloak.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: keycloak-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: k8s.keycloak.org/v2alpha1
        kind: Keycloak
        failed: status.conditions.exists(c, c.type == 'HasErrors' && c.status == 'True')
        current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        # Ready is bad news when false; HasErrors and RollingUpdate when true.
        message: >-
          status.conditions.filter(c, (c.type == 'Ready') != (c.status == 'True'))
          .map(c, c.?message.orValue(c.type)).join('; ')
