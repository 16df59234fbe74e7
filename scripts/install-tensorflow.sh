#!/usr/bin/env bash
# Installs the package and TensorFlow in build-dev/tensorflow/venv: an environment of their own,
# since TensorFlow pins libraries that JAX uses too.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$PWD/build-dev/tensorflow/venv
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
PATH=$venv/bin:$PATH
export CXX='ccache g++'
install=(pip install --quiet --disable-pip-version-check --no-compile)

"${install[@]}" 'pip>=23.1' meson-python nanobind 'numpy>=2' \
  attrs dm-tree hypothesis pytest tensorflow-cpu
"${install[@]}" --no-build-isolation -Cbuild-dir=build-dev/tensorflow/build \
  -Csetup-args=-Dwerror=true .
