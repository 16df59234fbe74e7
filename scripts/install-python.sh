#!/usr/bin/env bash
# Makes build-dev/venv and installs the package there, with its extras (by default `test`).
# The flags are those of the `gcc` step of `./dev test`, so ccache compiles the library once for both.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$PWD/build-dev/venv
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
PATH=$venv/bin:$PATH
export CXX='ccache g++'
install=(pip install --quiet --disable-pip-version-check --no-compile)

"${install[@]}" --upgrade 'pip>=23.1' meson-python nanobind
"${install[@]}" 'numpy>=2'
"${install[@]}" --no-build-isolation -Cbuild-dir=build-dev/python \
  -Csetup-args=-Dwerror=true ".[${1:-test}]"
