# CloudNativePG: Cluster.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: cloudnative-pg-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: postgresql.cnpg.io/v1
        kind: Cluster
        suspended: >-
          metadata.annotations[?'cnpg.io/hibernation'].orValue('') == 'on'
          || metadata.annotations[?'cnpg.io/reconciliationLoop'].orValue('') == 'disabled'
        # Phases are sentences, whose endings differ between releases.
        failed: >-
          ['Failing over', 'Cluster is unrecoverable', 'Cluster cannot', 'Cluster has incomplete', 'Unable to create']
          .exists(start, status.phase.startsWith(start))
        current: status.phase == 'Cluster in healthy state'
        message: >-
          metadata.?annotations[?'cnpg.io/hibernation'].orValue('') == 'on' ? 'hibernation is on'
          : metadata.?annotations[?'cnpg.io/reconciliationLoop'].orValue('') == 'disabled' ? 'reconciliation is off'
          : status.phase + (has(status.phaseReason) ? ': ' + status.phaseReason : '')
