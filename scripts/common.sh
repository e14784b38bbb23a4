# shellcheck shell=bash
# What the scripts share: finding what is missing, and installing it.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

llvm=/usr/lib/llvm-22
venv=$PWD/.deps/venv

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "error: this needs root, and there is no sudo: $*" >&2
    exit 1
  fi
}

need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "error: the scripts need Debian; see docs/building.md for other systems" >&2
    exit 1
  fi
  local package missing=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing with apt: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq "${missing[@]}" >/dev/null
}

# Installs one Python package, name==version, alone in the folder .deps/<name>.
# This serves a release that clashes with one in .deps/venv, or mere data.
need_lone_wheel() {
  local wheel=${1//-/_} folder=$PWD/.deps/${1%%==*}
  [ ! -d "$folder/${wheel/==/-}.dist-info" ] || return 0
  echo "Installing with pip, into ${folder#"$PWD/"}: $1"
  rm -rf "$folder"
  "$venv/bin/pip" install -q --disable-pip-version-check --no-deps --target "$folder" "$1"
}

# Installs missing Python packages into .deps/venv. Arguments are name==version.
need_wheels() {
  local wheel missing=()
  for wheel in "$@"; do
    wheel=${wheel//-/_}
    compgen -G "$venv/lib/*/site-packages/${wheel/==/-}.dist-info" >/dev/null || missing+=("$wheel")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  need_packages python3-venv
  echo "Installing with pip, into .deps/venv: ${missing[*]}"
  [ -x "$venv/bin/pip" ] || /usr/bin/python3 -m venv "$venv"
  "$venv/bin/pip" install -q --disable-pip-version-check "${missing[@]}"
}
