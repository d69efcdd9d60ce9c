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

probed() { field ssc/shturval-e2e '{.status.ready} {.status.checks[*].status} {.status.checks[*].message}'; }

give_the_probe() {
  k --namespace "$WORKLOAD" create secret generic probe --dry-run=client --output yaml "$@" |
    k --namespace "$WORKLOAD" apply --filename -
}

an_https_probe_changes_its_health() {
  local api
  api=$(field service/kubernetes '{.spec.clusterIP}' --namespace default)
  [[ $api != *:* ]] || api="[$api]"
  field configmap/kube-root-ca.crt '{.data.ca\.crt}' >"$WORK/ca.crt"
  k --namespace "$WORKLOAD" create serviceaccount probe
  k --namespace "$WORKLOAD" create token probe >"$WORK/token"

  give_the_probe --from-file "$WORK/token"
  fixture probe | sed "s|@API@|$api|" | k apply --filename -
  eventually prints 'false Degraded *the certificate is refused*' probed
  give_the_probe --from-file "$WORK/token" --from-file "$WORK/ca.crt"
  eventually prints 'true Healthy *' probed
  give_the_probe --from-literal token=wrong --from-file "$WORK/ca.crt"
  eventually prints 'false Degraded *401*' probed
  give_the_probe --from-file "$WORK/token" --from-file "$WORK/ca.crt"
  eventually prints 'true Healthy *' probed
  k delete shturvalplugin/shturval-e2e --timeout="${TIMEOUT}s"
}

rollout() { field ssc/shturval-e2e '{.status.rollout.phase} {.status.revision} {.status.rollout.message}'; }
watchers() { field pods '{.items[*].spec.containers[0].args[0]}' --selector app=watcher --namespace "$WORKLOAD"; }
set_task() { k patch ssc/shturval-e2e --type merge --patch "{\"spec\": {\"customvalues\": {\"task\": $1}}}"; }

# The new Pod exits at once, again and again. The old one keeps the Deployment available, but the check counts restarts.
a_bad_upgrade_is_caught_by_a_check_and_taken_back() {
  apply restarts
  k annotate ssc/shturval-e2e ops.shturval.tech/{rollback=auto,rollout-timeout=15s}
  eventually prints 'true Healthy *' probed
  eventually prints 'Verified 2 *' rollout
  set_task '["--version"]'
  eventually prints 'Rejected 4 revision 3 is rejected: *a container keeps restarting*' rollout
  eventually prints status watchers
  eventually prints 'false Healthy *' probed
  set_task null
  eventually is_ready shturval-e2e 4
  k annotate ssc/shturval-e2e ops.shturval.tech/rollback-
  k delete shturvalplugin/shturval-e2e --timeout="${TIMEOUT}s"
}

deleting_a_service_uninstalls_it() {
  k delete ssc/shturval-e2e --timeout="${TIMEOUT}s"
  prints '' k --namespace "$WORKLOAD" get deployments --output name
  prints '' k --namespace "$WORKLOAD" get secrets --selector owner=helm --output name
}
