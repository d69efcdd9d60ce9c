#!/usr/bin/env bash
# Usage: build.sh OUT_FOLDER. Writes OUT_FOLDER/python-replicas.wasm.
set -euo pipefail
out=${1:?usage: build.sh OUT_FOLDER}
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"

mkdir -p "$out"
componentize componentize --python-path "$here" --output "$out/python-replicas.wasm" replicas
