#!/usr/bin/env bash
# Installs the Python package into build-dev/venv, then runs ruff, mypy, import-linter and pytest.
# usage: scripts/test-python.sh REPORT.xml [PYTEST_ARGUMENT...]
set -euo pipefail
report=$(realpath -m "${1:?usage: scripts/test-python.sh REPORT.xml [PYTEST_ARGUMENT...]}")
cd "$(dirname "$0")/.."

scripts/install-python.sh
PATH=$PWD/build-dev/venv/bin:$PATH
unset PYTHONDONTWRITEBYTECODE # Tests start many processes, and each would compile PyTorch anew.

status=0
ruff check || status=1
ruff format --check || status=1
mypy || status=1
PYTHONPATH=python lint-imports --no-cache || status=1
pytest -q --junitxml "$report" "${@:2}" || status=1
exit "$status"
