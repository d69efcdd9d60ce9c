# Any custom resource with a Ready condition. One without it, or without a status yet, is left to the next plugin.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: ready-condition-health
spec:
  source: {builtin: cel}
  selector: {}
  # After the checks that know their kinds.
  order: 1000
  settings:
    checks:
      - apiVersion: "*"
        # The group of a custom resource has a dot. A finished Pod is not Ready, and yet it is healthy.
        when: apiVersion.contains('.') && status.conditions.exists(c, c.type == 'Ready')
        inProgress: >-
          status.conditions.exists(c, c.type == 'Reconciling' && c.status == 'True'
            || c.type == 'Ready' && has(c.observedGeneration) && c.observedGeneration < metadata.generation)
        # Ready is false during a normal start too, so it alone is no failure.
        failed: status.conditions.exists(c, c.type == 'Stalled' && c.status == 'True')
        current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        message: status.conditions.filter(c, c.type == 'Ready')[0].message
