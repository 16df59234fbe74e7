#!/usr/bin/env bash
# Runs the core of the Python tests with the extension under AddressSanitizer and UBSan.
# usage: scripts/test-python-asan.sh BUILD_FOLDER REPORT.xml, with the test tools on the PATH
set -euo pipefail
build=$(realpath "$1") report=$(realpath -m "$2")
cd "$(dirname "$0")/.."

rm -rf "$build/package"
mkdir "$build/package"
cp -r python/nestbuf "$build/package"
cp --remove-destination "$build"/python/_core.*.so "$build/package/nestbuf"
unset PYTHONDONTWRITEBYTECODE

# Python itself is not instrumented. So the runtime is loaded first, with the C++ library whose
# `throw` it wraps, and Python takes its objects from `malloc`. It frees few of them at exit.
runtime=$(clang++-19 -print-file-name="libclang_rt.asan-$(uname -m).so")
export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=1:allocator_may_return_null=1
export PYTHONPATH=$build/package PYTHONMALLOC=malloc

# The other tests mostly run other libraries, or measure and cap memory.
core=(trees tree_batch tree_callbacks tree_nodes dropins_hostile values keys cached checkpoint_files
  checkpoint_restore checkpoint_types checkpoint_mislabelled restore_in_place restore_matching
  tensor_layouts tensor_refusals frameworks manager)
core=("${core[@]/#/python/tests/test_}")
LD_PRELOAD="$runtime libstdc++.so.6" pytest -q --capture=sys --junitxml "$report" "${core[@]/%/.py}"
