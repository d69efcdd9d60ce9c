#!/usr/bin/env bash
# Checks the style and the types of the plugin.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"

# The generator refuses a folder that already holds bindings.
rm -rf "$work/bindings"
componentize bindings "$work/bindings"

cd "$here"
style=(--no-cache --line-length 120 --target-version py311)
"$work/venv/bin/ruff" check "${style[@]}" --extend-select B,I,UP replicas.py
"$work/venv/bin/ruff" format "${style[@]}" --check replicas.py
# The bindings give their types, but their own faults are not ours to report.
MYPYPATH=$work/bindings "$work/venv/bin/mypy" --strict --follow-imports silent --cache-dir "$work/mypy" replicas.py
