# No container has restarted more than three times. A Pod that has yet to start has no statuses.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: shop-restarts
spec:
  source: {builtin: probe}
  selector: {services: [shop]}
  settings:
    probes:
      - name: restarts
        objects: {apiVersion: v1, kind: Pod, labels: "app.kubernetes.io/instance=${name}"}
        healthy: >-
          objects.all(p, (p.status.?containerStatuses.orValue([]) + p.status.?initContainerStatuses.orValue([]))
            .all(c, c.restartCount <= 3))
        # Or wrong labels would pass for ever.
        whenEmpty: Degraded
