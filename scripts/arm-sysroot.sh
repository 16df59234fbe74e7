#!/usr/bin/env bash
# Unpacks Debian's arm64 builds of some packages into a folder. Writes FOLDER/run, which runs an Arm
# program in QEMU, and FOLDER/cross.ini for Meson.
# APT keeps its lists in that folder too, so nothing that is installed changes.
# usage: scripts/arm-sysroot.sh FOLDER PACKAGE...
set -euo pipefail
root=$(realpath -m "$1")
rm -rf "$root"
mkdir -p "$root/apt/lists/partial"
cd "$root/apt"

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
  -o Dir::State="$PWD" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD")
"${apt[@]}" update
"${apt[@]}" download "${@:2}"
for package in *.deb; do dpkg-deb --extract "$package" "$root"; done

cat >"$root/run" <<'END'
#!/bin/sh
exec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$@"
END
chmod +x "$root/run"

libraries=$root/usr/lib/aarch64-linux-gnu
cat >"$root/cross.ini" <<END
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'armv8-a'
endian = 'little'

[binaries]
cpp = ['ccache', 'aarch64-linux-gnu-g++']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config' # Its name before Meson 1.3.
pkg-config = 'pkg-config'
exe_wrapper = '$root/run'

[properties]
sys_root = '$root'
pkg_config_libdir = ['$libraries/pkgconfig', '$root/usr/share/pkgconfig']

[built-in options]
# With the second, GCC fuses multiplications and additions at -O1 as it does in a release build.
cpp_args = ['-isystem$root/usr/include', '-fexpensive-optimizations']
cpp_link_args = ['-L$libraries', '-Wl,-rpath,$libraries']
END
