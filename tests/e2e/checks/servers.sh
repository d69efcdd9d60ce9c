# shellcheck shell=bash
# The webhooks and the metrics. The webhooks fail open until their Service routes, hence the waiting.

the_api_server_calls_the_validating_webhooks() {
  local kind
  for kind in serviceconfig repoconfig plugin; do
    eventually refuses "\"validate-shturval$kind.ops.shturval.tech\" denied" apply "denied-$kind" --dry-run=server
  done
  eventually prints '*Warning: *there is no ShturvalServiceConfig*' warnings_for self-upgrade
}

warnings_for() { apply "$1" --dry-run=server 2>&1; }

# A dry run stores nothing, so the label cannot be the controller's.
the_api_server_calls_the_mutating_webhook() {
  eventually prints example apply service --dry-run=server --output 'jsonpath={.metadata.labels.shturval\.tech/class}'
}

metrics_are_for_readers_alone() {
  local url
  # Not through `k`, so that $! is kubectl itself.
  kubectl --namespace "$SYSTEM" port-forward --address 127.0.0.1 "pod/$(leader)" :8443 >"$WORK/forward.log" &
  trap 'kill $!' EXIT
  eventually grep Forwarding "$WORK/forward.log"
  url=https://$(awk '/^Forwarding/ {print $3; exit}' "$WORK/forward.log")/metrics
  k create serviceaccount reader
  k create serviceaccount stranger
  prints '401' scrape "$url"
  prints '403' scrape "$url" stranger
  eventually prints '*shturval_service_ready{service="shturval-e2e"} 1*200' scrape "$url" reader
}

# scrape URL [SERVICE_ACCOUNT]: prints the body and then the status code. The certificate is self-signed.
scrape() {
  curl --silent --show-error --insecure --noproxy '*' --max-time 30 --write-out '%{http_code}' "$1" \
    ${2:+--oauth2-bearer "$(k create token "$2")"}
}
