# shellcheck shell=bash
# Sourced by build.sh and lint.sh. Installs the pinned tools, again only when the pins change.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../../.." && pwd)
work=$root/target/python-replicas

if ! cmp -s "$here/requirements.txt" "$work/venv/requirements.txt"; then
  python3 -m venv --clear "$work/venv"
  "$work/venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$here/requirements.txt"
  cp "$here/requirements.txt" "$work/venv/"
fi

componentize() {
  "$work/venv/bin/componentize-py" --quiet --wit-path "$root/wit" --world health-plugin "$@"
}
