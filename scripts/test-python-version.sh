#!/usr/bin/env bash
# Installs the package with one version of CPython from conda-forge, and runs the Python tests there.
# usage: scripts/test-python-version.sh VERSION REPORT.xml
set -euo pipefail
version=$1
report=$(realpath -m "$2")
cd "$(dirname "$0")/.."

work=$PWD/build-dev/pythons/$version
# The second excludes free-threaded builds. The PyTorch of PyPI would bring gigabytes of CUDA.
programs=("python=$version" "python_abi=$version=*_cp${version/./}" pip 'pytorch=*=cpu_generic*')
[[ -x $work-env/bin/pip ]] || micromamba create -q -y -p "$work-env" -c conda-forge "${programs[@]}"
PATH=$work-env/bin:$PATH
export CXX='ccache g++'
unset PYTHONDONTWRITEBYTECODE # Tests start many processes, and each would compile PyTorch anew.
install=(pip install --quiet --disable-pip-version-check --no-compile --root-user-action=ignore)

# The `test` extra, without the linters and its own pin of PyTorch.
mapfile -t packages < <(sed -n '/^test = \[/,/^\]/s/^  "\([^"]*\)".*/\1/p' pyproject.toml |
  grep -vE '^(torch|import-linter|mypy|ruff)\b')
"${install[@]}" meson-python nanobind 'numpy>=2' "${packages[@]}"
"${install[@]}" --no-build-isolation -Cbuild-dir="$work" \
  -Csetup-args=-Dwerror=true -Csetup-args=-Doptimization=0 .

pytest -q --junitxml "$report"
