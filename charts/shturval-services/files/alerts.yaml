# A Prometheus rule file. It expects the job name that the chart's ServiceMonitor gives.
groups:
  - name: shturval-services
    rules:
      - alert: ShturvalOperatorDown
        expr: absent(up{job="shturval-services"} == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator answers, so nothing is installed or repaired.
      - alert: ShturvalNoLeader
        expr: max(leader_election_master_status{job="shturval-services"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator holds the Lease.
      - alert: ShturvalServiceNotReady
        expr: max by (service) (shturval_service_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} is not ready. `shturval-operator status {{ $labels.service }}` says why."
      - alert: ShturvalRolloutRejected
        expr: max by (service) (shturval_service_rollout{phase="Rejected"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "A change to {{ $labels.service }} is rejected. `shturval-operator status {{ $labels.service }}` says why."
      - alert: ShturvalRolloutStuck
        expr: max by (service) (shturval_service_rollout{phase="Verifying"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.service }} has no result. `shturval-operator status {{ $labels.service }}` says why."
      - alert: ShturvalServiceDegraded
        expr: max by (service) (shturval_service_health{status="Degraded"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} is Degraded. `shturval-operator health {{ $labels.service }}` says why."
      - alert: ShturvalCheckFailing
        expr: max by (service, plugin, check) (shturval_service_check{status=~"Degraded|Unknown", enforced="true"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The check {{ $labels.check }} of {{ $labels.service }} keeps failing, or has no result.
      - alert: ShturvalServiceSuspended
        expr: max by (service) (shturval_service_suspended) == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.service }} has been suspended for a day, so nothing changes or repairs it."
      - alert: ShturvalNotificationsDropped
        expr: sum by (plugin) (increase(shturval_notifications_total{result="dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} has given notifications up. Its status says why.
      - alert: ShturvalHelmFailing
        expr: sum by (operation) (increase(shturval_helm_operations_total{result="error"}[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: "`helm {{ $labels.operation }}` keeps failing."
      - alert: ShturvalRepeatedDrift
        expr: sum by (service) (increase(shturval_drift_repairs_total[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing the objects of {{ $labels.service }}. Its Events name them.
      - alert: ShturvalPluginNotReady
        expr: max by (plugin) (shturval_plugin_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The current spec of the plugin {{ $labels.plugin }} is not loaded.
      - alert: ShturvalPluginFailing
        expr: sum by (plugin) (increase(shturval_plugin_call_failures_total[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Calls to the plugin {{ $labels.plugin }} keep failing.
      - alert: ShturvalReconcilePanics
        expr: sum by (controller) (increase(controller_runtime_reconcile_panics_total{job="shturval-services"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller has panicked, which is a bug in the operator.
