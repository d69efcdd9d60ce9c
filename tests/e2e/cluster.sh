# shellcheck shell=bash
# What the test puts into the cluster, reads from it, and takes out again.

SYSTEM=shturval-services-system
WORKLOAD=shturval-e2e
DEPLOYMENT=deployment/shturval-services-controller-manager
LEASE=lease/shturval-services.ops.shturval.tech
CRDS=(crd/shturval{serviceconfigs,servicepatches,repoconfigs,plugins}.ops.shturval.tech)
CLUSTER_SCOPED=(
  "${CRDS[@]}" namespace/{"$SYSTEM","$WORKLOAD"}
  clusterrole/{shturval-services-metrics-reader,shturval-e2e}
  clusterrolebinding/{shturval-services-cluster-admin,shturval-services-metrics-reader,shturval-e2e}
  mutatingwebhookconfiguration/shturval-services-mutating-webhook-configuration
  validatingwebhookconfiguration/shturval-services-validating-webhook-configuration
)

# In the operator's namespace unless the arguments name another.
k() { kubectl --request-timeout="${TIMEOUT}s" --namespace "$SYSTEM" "$@"; }
field() { k get "$1" --output "jsonpath=$2" "${@:3}"; }
leader() { field "$LEASE" '{.spec.holderIdentity}' | cut -d_ -f1; }
operator_pods() { field pods "{range .items[*]}$1{end}" --selector control-plane=controller-manager; }
rolled_out() { k rollout status "$DEPLOYMENT" --timeout="${TIMEOUT}s"; }

# The newest revision of the operator's own release, as "2 deployed".
own_release() {
  field secrets '{range .items[*]}{.metadata.labels.version} {.metadata.labels.status}{"\n"}{end}' \
    --selector owner=helm,name=shturval-services | sort -n | tail -1
}

# is_ready SERVICE REVISION
is_ready() {
  prints "true $2 $(field "ssc/$1" '{.metadata.generation}')" \
    field "ssc/$1" '{.status.ready} {.status.revision} {.status.observedGeneration}'
}

fixture() {
  sed -e "s|@IMAGE@|$IMAGE|; s|@REPOSITORY@|${IMAGE%:*}|; s|@TAG@|${IMAGE##*:}|" \
    -e "s|@CHARTS@|$E2E_HOST:$(chart_port)|" "tests/e2e/fixtures/$1.yaml"
}
apply() { fixture "$1" | k apply --filename - "${@:2}"; }

# The clean-up deletes the CRDs, and with them every service.
refuse_a_cluster_in_use() {
  local found
  found=$(k get "${CLUSTER_SCOPED[@]}" --ignore-not-found --output name)
  [ -z "$found" ] || { echo "This test needs a cluster without the operator, but found:"$'\n'"$found" >&2 && exit 2; }
}

load_image() {
  [ -z "${E2E_LOAD:-}" ] || $E2E_LOAD "$IMAGE_ARCHIVE" >/dev/null
}

chart_port() { sed -n 's/.*serving on port \([0-9]*\).*/\1/p' "$WORK/charts.log"; }

serve_charts() {
  local address=${E2E_LISTEN:-$E2E_HOST} archive
  crane registry serve --address "$address:0" >"$WORK/charts.log" 2>&1 &
  # shellcheck disable=SC2034 # `finish` ends it.
  chart_server=$!
  eventually grep 'serving on port' "$WORK/charts.log"
  quietly helm package charts/*/ tests/e2e/fixtures/workload --destination "$WORK/charts"
  for archive in "$WORK"/charts/*.tgz; do
    NO_PROXY=$address quietly helm push --plain-http "$archive" "oci://$address:$(chart_port)/charts"
  done
}

quietly() {
  "$@" >"$WORK/output" 2>&1 || { cat "$WORK/output" >&2 && return 1; }
}

diagnose() {
  local namespace pod
  set +e
  field shturval '{range .items[*]}{.kind}/{.metadata.name}{"\n"}{range .status.conditions[*]}  {.type}={.status} {.reason}: {.message}{"\n"}{end}{end}'
  for namespace in "$SYSTEM" "$WORKLOAD"; do
    echo "--- namespace $namespace"
    k --namespace "$namespace" get pods,jobs,leases
    k --namespace "$namespace" get events --field-selector type=Warning --sort-by .lastTimestamp | tail -10
    for pod in $(k --namespace "$namespace" get pods --output name); do
      echo "--- $pod"
      k --namespace "$namespace" logs "$pod" --tail 40
      k --namespace "$namespace" logs "$pod" --tail 20 --previous 2>/dev/null
    done
  done
}

# Relies on no operator, since a failed check may have left none.
the_test_leaves_nothing_behind() {
  local object
  k delete "$DEPLOYMENT" --ignore-not-found --cascade=foreground --wait=false
  k delete pods --all --grace-period=1 --timeout="${TIMEOUT}s"
  for object in $(k get shturval --output name 2>/dev/null); do
    k patch "$object" --type merge --patch '{"metadata": {"finalizers": null}}'
  done
  k delete "${CLUSTER_SCOPED[@]}" --ignore-not-found --timeout="${TIMEOUT}s"
}
