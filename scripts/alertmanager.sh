#!/usr/bin/env bash
# Prints the path of an Alertmanager for the tests. conda-forge has none, so without one on the PATH, Debian's package
# is unpacked into the tools' cache folder, once. That needs no root.
set -euo pipefail

command -v alertmanager || command -v prometheus-alertmanager && exit
folder=${SHTURVAL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/shturval-operator}/alertmanager
if [ ! -e "$folder/.complete" ]; then
  if ! command -v apt-get >/dev/null; then
    echo "The tests need Alertmanager. Put alertmanager on the PATH, and run this again." >&2
    exit 1
  fi
  echo "Unpacking Alertmanager into $folder" >&2
  rm -rf "$folder"
  mkdir -p "$folder/apt/partial"
  cd "$folder/apt"
  apt=(apt-get -qq -o "Dir::State::Lists=$PWD" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update >&2
  "${apt[@]}" download prometheus-alertmanager >&2
  dpkg-deb --extract prometheus-alertmanager_*.deb "$folder"
  cd "$folder"
  rm -rf apt
  # Debian's build has the path of its templates compiled in. One of the same length makes it relative.
  LC_ALL=C sed -i 's|/usr/share/prometheus/alertmanager|usr//share/prometheus/alertmanager|g' usr/bin/prometheus-alertmanager
  printf '#!/usr/bin/env bash\ncd %q && exec usr/bin/prometheus-alertmanager "$@"\n' "$folder" >alertmanager
  chmod +x alertmanager
  touch "$folder/.complete"
fi
echo "$folder/alertmanager"
