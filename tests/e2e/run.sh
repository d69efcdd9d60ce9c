#!/usr/bin/env bash
# Tests the image and the charts on the cluster that the kubeconfig names, which must not have the operator.
#   IMAGE          NAME:TAG of the image
#   E2E_HOST       this machine's address, as Pods reach it; the test serves its charts there
#   E2E_LISTEN     the address to listen on, if that is another one
#   E2E_LOAD       a command that loads an image archive into the nodes; without it they must have or pull IMAGE
#   IMAGE_ARCHIVE  the argument of that command
#   E2E_KILL       a command that sends SIGKILL to a container, given its id; without it the leader also gets SIGTERM
#   E2E_TIMEOUT    the seconds that each wait may take (180)
set -euo pipefail
: "${IMAGE:?name the image to test}" "${E2E_HOST:?give the address at which Pods reach this machine}"
cd "$(dirname "$0")/../.."

source tests/e2e/harness.sh
source tests/e2e/cluster.sh
source tests/e2e/checks/install.sh
source tests/e2e/checks/servers.sh
source tests/e2e/checks/services.sh
source tests/e2e/checks/lifecycle.sh

refuse_a_cluster_in_use
WORK=$(mktemp -d)
trap finish EXIT
trap 'exit 130' INT TERM
load_image
serve_charts

require the_charts_install_under_restricted_pod_security
check the_image_answers_as_manager
require two_replicas_start_with_a_given_certificate
check the_api_server_calls_the_validating_webhooks
check the_api_server_calls_the_mutating_webhook
require a_service_runs_its_pod_and_hook_job
check a_plugin_changes_its_health
check an_https_probe_changes_its_health
check metrics_are_for_readers_alone
check killing_the_leader_hands_over
check a_bad_upgrade_is_caught_by_a_check_and_taken_back
check deleting_a_service_uninstalls_it
require the_operator_adopts_its_own_release
check the_operator_upgrades_itself
check the_operator_upgrades_itself_without_leader_election
check uninstalling_the_charts_keeps_the_crds
