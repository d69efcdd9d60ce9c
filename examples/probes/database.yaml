# The custom resource that the chart's operator creates exists, and is ready.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: shop-database
spec:
  source: {builtin: probe}
  selector: {services: [shop]}
  settings:
    probes:
      - name: database
        objects: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: "${name}-db"}
        healthy: objects[0].?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
