#!/usr/bin/env bash
# Builds the image from a binary and the Helm on PATH, and saves it as an archive that `docker load` reads.
#   scripts/image.sh BINARY NAME:TAG ARCHIVE
# BUILDER is docker or buildah; CA_BUNDLE is a PEM file to trust in place of the public CAs.
set -euo pipefail

binary=${1:?the operator binary} image=${2:?the image name} archive=${3:?the archive to write}
dockerfile=$(dirname "$0")/../Dockerfile

fail() {
  echo "$*" >&2
  exit 1
}

choose_builder() {
  if docker info >/dev/null 2>&1; then
    echo docker
  elif command -v buildah >/dev/null; then
    echo buildah
  else
    fail "An image needs a running Docker engine, or buildah."
  fi
}

# All go beside libc, where the loader looks without being told: ldd may have found some in a toolchain's folder.
add_libraries() {
  local needed folder path
  needed=$(ldd "$1" 2>/dev/null) || return 0
  [[ $needed != *"not found"* ]] || fail "$1 lacks a library: $needed"
  folder=$(awk '$1 ~ /^libc\./ {sub("/[^/]*$", "", $3); print $3}' <<<"$needed")
  while read -r path; do
    install -D "$path" "$root$folder/${path##*/}"
  done < <(awk '$2 == "=>" {print $3}' <<<"$needed")
  # The loader itself.
  while read -r path; do
    install -D "$path" "$root$path"
  done < <(awk '$1 ~ /^\// {print $1}' <<<"$needed")
  # Before 2.34, glibc opens these at run time to resolve names.
  for path in "$folder"/lib{nss_dns,nss_files,resolv}.so.2; do
    [ ! -e "$path" ] || install -D "$path" "$root$path"
  done
}

# Mozilla's list where there is one, because the system's bundle also holds the build machine's private CAs.
certificates() {
  local bundle
  if [ -n "${CA_BUNDLE:-}" ]; then
    cat "$CA_BUNDLE"
  elif [ -d /usr/share/ca-certificates/mozilla ]; then
    awk 1 /usr/share/ca-certificates/mozilla/*.crt
  else
    for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
      [ -s "$bundle" ] && cat "$bundle" && return
    done
    fail "No CA certificates were found. Name a PEM file in CA_BUNDLE."
  fi
}

assemble() {
  local program
  install -D "$binary" "$root/usr/bin/shturval-operator"
  install -D "$(command -v helm)" "$root/usr/bin/helm"
  for program in "$binary" "$(command -v helm)"; do add_libraries "$program"; done
  # The command of a Deployment that kubebuilder scaffolded.
  ln -s usr/bin/shturval-operator "$root/manager"
  # Writable by any user, for a Deployment that mounts nothing there.
  install -d -m 1777 "$root/helm" "$root/tmp"
  install -D -m 644 "$(dirname "$0")/../LICENSE" "$root/usr/share/doc/shturval-operator/LICENSE"
  mkdir -p "$root/etc/ssl/certs"
  certificates >"$root/etc/ssl/certs/ca-certificates.crt"
  echo 'nonroot:x:65532:65532::/tmp:/sbin/nologin' >"$root/etc/passwd"
  echo 'nonroot:x:65532:' >"$root/etc/group"
  echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
}

build_with_docker() {
  docker build --quiet --file "$dockerfile" --tag "$image" "$work/context"
  docker save --output "$work/image.tar" "$image"
}

# In a store of its own, which needs no kernel support and leaves nothing behind.
build_with_buildah() {
  local buildah=(buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs)
  "${buildah[@]}" bud --quiet --isolation chroot --pull-never --file "$dockerfile" --tag "$image" "$work/context"
  "${buildah[@]}" push --quiet "$image" "docker-archive:$work/image.tar:$image"
  "${buildah[@]}" rmi --all >/dev/null
}

[ "$(uname -s)" = Linux ] || fail "The image is made of this machine's binaries, so it has to be built on Linux."
[[ $(helm version --short) == v4.* ]] || fail "Helm 4 must be on PATH."
"$binary" --version >/dev/null
builder=${BUILDER:-$(choose_builder)}
[[ $builder == docker || $builder == buildah ]] || fail "BUILDER must be docker or buildah."

umask 022
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
root=$work/context/rootfs
assemble
"build_with_$builder" >/dev/null
mkdir -p "$(dirname "$archive")"
mv "$work/image.tar" "$archive"
echo "$image is in $archive ($(du -m "$archive" | cut -f1) MiB)"
