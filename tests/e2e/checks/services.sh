# shellcheck shell=bash
# One service, from its installation to its removal.

health() {
  field ssc/shturval-e2e '{.status.ready} {.status.unhealthyObjects[*].plugin} {.status.unhealthyObjects[*].message}'
}

a_service_runs_its_pod_and_hook_job() {
  apply service
  eventually is_ready shturval-e2e 1
  prints 1 field job/hook '{.status.succeeded}' --namespace "$WORKLOAD"
  prints 'shturval-operator *' k --namespace "$WORKLOAD" logs job/hook
  prints 1 field deployment/watcher '{.status.readyReplicas}' --namespace "$WORKLOAD"
  eventually prints '*shturval-e2e*' k --namespace "$WORKLOAD" logs deployment/watcher
}

a_plugin_changes_its_health() {
  apply plugin
  eventually prints 'false shturval-e2e one replica is too few' health
  k delete shturvalplugin/shturval-e2e --timeout="${TIMEOUT}s"
  eventually is_ready shturval-e2e 1
}

deleting_a_service_uninstalls_it() {
  k delete ssc/shturval-e2e --timeout="${TIMEOUT}s"
  prints '' k --namespace "$WORKLOAD" get deployments --output name
  prints '' k --namespace "$WORKLOAD" get secrets --selector owner=helm --output name
}
