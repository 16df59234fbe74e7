#!/usr/bin/env bash
# With no library in sight, configuring must name the packages to install.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

log=$(PKG_CONFIG_LIBDIR=$work CMAKE=false meson setup "$work/build" "$(dirname "$0")/../..") && exit 1
grep 'apt-get install.* libxxhash-dev rapidjson-dev libcli11-dev libzstd-dev' <<<"$log"
