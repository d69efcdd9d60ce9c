# shellcheck shell=bash
# Runs checks, waits and counts.

TIMEOUT=${E2E_TIMEOUT:-180}
passed=0 failed=0 is_passing=true

# Runs a function that stops at its first failing command, and shows its output only then.
check() {
  local began=$SECONDS status
  # Not as the condition of an `if`, where bash would ignore errexit.
  set +e
  (set -e && "$1") >"$WORK/output" 2>&1
  status=$?
  set -e
  if ((status == 0)); then
    passed=$((passed + 1)) is_passing=true
    echo "ok      ${1//_/ } ($((SECONDS - began))s)"
  else
    failed=$((failed + 1)) is_passing=false
    echo "FAILED  ${1//_/ } ($((SECONDS - began))s)"
    { cat "$WORK/output" && diagnose; } 2>&1 | sed 's/^/    /' || true
  fi
}

# A check that the later ones build on.
require() {
  check "$1"
  $is_passing || { echo "The remaining checks need that one, and were not run." && exit 1; }
}

finish() {
  local status=$?
  trap - EXIT
  # Neither a check nor its failure was counted: the set-up broke, or the run was interrupted.
  ((status == 0 || failed > 0)) || failed=1
  check the_test_leaves_nothing_behind
  [ -z "${chart_server:-}" ] || kill "$chart_server" || true
  rm -rf "$WORK"
  echo "$passed passed, $failed failed"
  exit $((failed > 0))
}

# Repeats a command until it succeeds.
eventually() {
  local deadline=$((SECONDS + TIMEOUT)) output
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || { echo "Still failing after ${TIMEOUT}s: $*"$'\n'"$output" && return 1; }
    sleep 0.5
  done
}

# prints PATTERN COMMAND...: the command succeeds, and its whole output matches the glob.
prints() {
  local output
  output=$("${@:2}") || return
  # shellcheck disable=SC2053
  [[ $output == $1 ]] || { echo "Wanted '$1' from '${*:2}', but got '$output'" && return 1; }
}

# refuses TEXT COMMAND...: the command fails, and says the text.
refuses() {
  local output
  if output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    echo "Wanted '${*:2}' to fail with '$1', but got '$output'"
    return 1
  fi
}
