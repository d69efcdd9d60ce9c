# VictoriaMetrics Operator: VMAgent, VMAlert, VMAlertmanager, VMAuth, VMCluster and VMSingle.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: victoriametrics-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - &agent
        apiVersion: operator.victoriametrics.com/v1beta1
        kind: VMAgent
        suspended: status.updateStatus == 'paused'
        failed: status.updateStatus == 'failed'
        current: status.updateStatus == 'operational'
        message: "status.updateStatus + (has(status.reason) ? ': ' + status.reason : '')"
      - {<<: *agent, kind: VMAlert}
      - {<<: *agent, kind: VMAlertmanager}
      - {<<: *agent, kind: VMAuth}
      - {<<: *agent, kind: VMCluster}
      - {<<: *agent, kind: VMSingle}
