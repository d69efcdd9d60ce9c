apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: dashboard-ready
spec:
  source: {builtin: probe}
  selector: {services: [dashboard]}
  settings:
    probes:
      - name: ready
        every: 2s
        http: {url: "http://${name}.${namespace}.svc/ready"}
        healthy: response.json.database == 'up'
        message: "'the database is ' + response.json.database"
