# The Service that has the name of the service has an endpoint that is ready.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: shop-endpoints
spec:
  source: {builtin: probe}
  selector: {services: [shop]}
  settings:
    probes:
      - name: endpoints
        objects:
          apiVersion: discovery.k8s.io/v1
          kind: EndpointSlice
          labels: kubernetes.io/service-name=${name}
        # A slice without endpoints has null for them, and an endpoint that does not say is ready.
        healthy: >-
          objects.exists(s, s.?endpoints.orValue(null) != null
            && s.endpoints.exists(e, e.?conditions.?ready.orValue(true)))
