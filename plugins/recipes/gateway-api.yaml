# Gateway API: Gateway, HTTPRoute and GRPCRoute. Each condition carries the generation that it describes.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: gateway-api-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: gateway.networking.k8s.io/v1
        kind: Gateway
        inProgress: >-
          status.conditions.exists(c, c.type in ['Accepted', 'Programmed'] && has(c.observedGeneration)
            && c.observedGeneration < metadata.?generation.orValue(0))
        failed: >-
          ([status] + status.?listeners.orValue([])).exists(part, part.conditions.exists(c, c.status == 'False'
            && (c.type in ['Accepted', 'ResolvedRefs'] && c.reason != 'Pending' || c.reason == 'Invalid')))
        current: status.conditions.exists(c, c.type == 'Programmed' && c.status == 'True')
        message: >-
          ([status] + status.?listeners.orValue([])).map(part, part.conditions
            .filter(c, c.type in ['Accepted', 'ResolvedRefs', 'Programmed'] && c.status != 'True')
            .map(c, (has(part.name) ? 'listener ' + part.name + ': ' : '') + c.message)).flatten().join('; ')
      # The entry of a parent that the route no longer names may stay behind, so older generations are left out.
      - &route
        apiVersion: gateway.networking.k8s.io/v1
        kind: HTTPRoute
        inProgress: >-
          !status.parents.exists(p, p.conditions.exists(c, c.type == 'Accepted'
            && c.?observedGeneration.orValue(0) >= metadata.?generation.orValue(0)))
        failed: >-
          status.parents.exists(p, p.conditions.exists(c, c.type in ['Accepted', 'ResolvedRefs'] && c.status == 'False'
            && c.reason != 'Pending' && c.?observedGeneration.orValue(0) >= metadata.?generation.orValue(0)))
        current: >-
          status.parents.all(p, p.conditions.all(c, !(c.type in ['Accepted', 'ResolvedRefs', 'Programmed'])
            || c.status == 'True' || c.?observedGeneration.orValue(0) < metadata.?generation.orValue(0)))
        message: >-
          status.parents.map(p, p.conditions
            .filter(c, c.status != 'True' && c.?observedGeneration.orValue(0) >= metadata.?generation.orValue(0))
            .map(c, p.parentRef.name + ': ' + c.message)).flatten().join('; ')
      - {<<: *route, kind: GRPCRoute}
