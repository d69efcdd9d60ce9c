# shellcheck shell=bash
# The operator outlives its own Pods.

killing_the_leader_hands_over() {
  local old container
  old=$(leader)
  container=$(field "pod/$old" '{.status.containerStatuses[0].containerID}')
  [ -z "${E2E_KILL:-}" ] || $E2E_KILL "${container#*://}"
  k delete "pod/$old" --force --grace-period=0
  eventually prints "!($old|)" leader
  # Holding the Lease is not yet doing the work.
  k patch ssc/shturval-e2e --type merge --patch '{"spec": {"customvalues": {"note": "handed-over"}}}'
  eventually is_ready shturval-e2e 2
  prints handed-over field deployment/watcher '{.metadata.annotations.note}' --namespace "$WORKLOAD"
  rolled_out
}

the_operator_adopts_its_own_release() {
  prints '2 deployed' own_release
  { fixture self && sed 's/^/    /' "$WORK/values.yaml"; } | k apply --filename -
  eventually is_ready shturval-services 2
  prints '2 deployed' own_release
}

# has_upgraded_itself REVISION NOTES: the Pods are all new, none has crashed, and the service is ready.
has_upgraded_itself() {
  eventually prints "$2" operator_pods '{.metadata.annotations.note}:{.status.containerStatuses[0].restartCount} '
  rolled_out
  eventually is_ready shturval-services "$1"
  prints "$1 deployed" own_release
}

the_operator_upgrades_itself() {
  apply self-upgrade
  has_upgraded_itself 3 'upgraded:0 upgraded:0 '
}

# Here the Pod that makes the change is told to stop before its successor exists.
the_operator_upgrades_itself_without_leader_election() {
  k patch ssp/shturval-e2e --type merge \
    --patch '{"spec": {"customvalues": {"replicaCount": 1, "leaderElection": false, "podAnnotations": {"note": "alone"}}}}'
  has_upgraded_itself 4 'alone:0 '
  prints 0 field "$DEPLOYMENT" '{.spec.strategy.rollingUpdate.maxSurge}'
  k patch ssp/shturval-e2e --type merge --patch '{"spec": {"customvalues": {"podAnnotations": {"note": "again"}}}}'
  has_upgraded_itself 5 'again:0 '
}
