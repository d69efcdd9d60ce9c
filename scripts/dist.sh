#!/usr/bin/env bash
# Packs a binary, the licence and the two charts into one archive. The charts take the binary's version.
#   scripts/dist.sh BINARY FOLDER
set -euo pipefail

binary=${1:?the operator binary} folder=${2:?the folder to write to}
source=$(dirname "$0")/..
version=$("$binary" --version | cut -d' ' -f2)
name=shturval-operator-$version-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/$name" "$folder"
install "$binary" "$work/$name/shturval-operator"
install -m 644 "$source/LICENSE" "$work/$name/LICENSE"
helm package "$source"/charts/*/ --version "$version" --app-version "$version" --destination "$work/$name/charts" >/dev/null
tar -C "$work" -czf "$folder/$name.tar.gz" "$name"
echo "$folder/$name.tar.gz"
