#!/usr/bin/env bash
# Installs the pinned tools of an environment file into a cache folder, once, and prints that folder.
#   scripts/tools.sh [environment.yml]
set -euo pipefail

file=${1:-$(dirname "$0")/../environment.yml}
cache=${SHTURVAL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/shturval-operator}
# The folder is named after the pins, so that changing one installs anew and checkouts can share it.
prefix=$cache/$(basename "$file" .yml)-$(grep -v '^#' "$file" | cksum | cut -d' ' -f1)

fetch_micromamba() {
  local platform
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    "Darwin x86_64") platform=osx-64 ;;
    "Darwin arm64") platform=osx-arm64 ;;
    *) return 1 ;;
  esac
  curl --fail --location --silent --connect-timeout 15 --max-time 300 --output "$cache/micromamba.part" \
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" &&
    chmod +x "$cache/micromamba.part" && mv "$cache/micromamba.part" "$cache/micromamba"
}

if [ ! -e "$prefix/.complete" ]; then
  mkdir -p "$cache"
  installer=$(PATH=$PATH:$cache && command -v micromamba || command -v mamba || command -v conda || true)
  if [ -z "$installer" ]; then
    if ! fetch_micromamba; then
      echo "Install micromamba, mamba or conda and run this again: none is on PATH, and micromamba could not be downloaded." >&2
      exit 1
    fi
    installer=$cache/micromamba
  fi
  echo "Installing the tools of $(basename "$file") into $prefix" >&2
  rm -rf "$prefix"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$installer" env create --prefix "$prefix" --file "$file" >&2
  touch "$prefix/.complete"
fi
echo "$prefix"
