#!/usr/bin/env bash
# routes.sh ROUTE: installs the last commit one way, outside the checkout, and runs a user's program.
# The wheel and the sdist stay in dist/.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
here=$root/tests/install
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$root" "$work/nestbuf"
git -C "$work/nestbuf" checkout --quiet "$(git -C "$root" rev-parse HEAD)"
cd "$work"

# environment NAME REQUIREMENT...
environment() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

try_package() {
  environment user "$1"
  user/bin/python "$here/main_job.py"
  mkdir -p "$root/dist"
  if [[ -f $1 ]]; then cp "$1" "$root/dist"; fi
}

case $1 in
  wheel)
    environment tools build auditwheel patchelf
    tools/bin/python -m build --wheel --outdir plain nestbuf
    PATH=$work/tools/bin:$PATH auditwheel repair --wheel-dir repaired plain/*.whl
    try_package repaired/*.whl
    ;;
  sdist)
    environment tools build
    tools/bin/python -m build --sdist --outdir plain nestbuf
    try_package plain/*.tar.gz
    ;;
  git) try_package "git+file://$work/nestbuf" ;;
  static)
    meson setup build nestbuf -Doptimization=0 -Dtests=false -Ddefault_library=static \
      --prefix "$work/prefix" --libdir lib
    meson install -C build --quiet
    [[ -f prefix/lib/libnestbuf.a && ! -e prefix/lib/libnestbuf.so ]]
    "$here/check.sh" "$work/prefix"
    ;;
  subproject)
    mkdir subprojects
    mv nestbuf subprojects
    cp "$here/parent/meson.build" "$here/consumer.cpp" .
    meson setup build -Dunity=off -Doptimization=0 # As most projects build: file by file.
    ninja -C build
    build/consumer
    ;;
  headers)
    for compiler in g++ clang++-19; do
      find nestbuf/include -name '*.hpp' -printf '#include <%P>\0' |
        xargs -0 -n 1 -P "$(nproc)" sh -c 'echo "$1" | "$0" -x c++ - -std=c++20 -fsyntax-only \
          -Inestbuf/include -isystem /usr/include/eigen3 \
          -Werror -Wall -Wextra -Wpedantic -Wconversion -Wshadow' "$compiler"
    done
    ;;
  *) exit 2 ;;
esac
