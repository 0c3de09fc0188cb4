#!/usr/bin/env bash
# usage: bench/compare.sh [WORKLOAD...] [FLAG...]
# Installs oneDNN, builds the comparison and runs it. FALTUNG_ONEDNN names the prefix of a oneDNN
# that is already there. Only the results go to standard output.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
prefix=$(realpath -m "${FALTUNG_ONEDNN:-$root/build/onednn}")
build=$root/build/release

"$root/bench/install-onednn.sh" "$prefix"
if ! grep -qsxF "dnnl_DIR:PATH=$prefix/lib/cmake/dnnl" "$build/CMakeCache.txt" ||
  ! grep -qsxF "FALTUNG_BUILD_BENCH:BOOL=ON" "$build/CMakeCache.txt"; then
  cmake -S "$root" --preset release --log-level=WARNING -Udnnl_DIR \
    -DFALTUNG_BUILD_TESTS=OFF -DFALTUNG_BUILD_BENCH=ON -DFALTUNG_ONEDNN="$prefix" >&2
fi
if grep -qsxF "dnnl_DIR:PATH=dnnl_DIR-NOTFOUND" "$build/CMakeCache.txt"; then
  echo "compare: the oneDNN in $prefix is older than 3.13, or has no CMake package" >&2
  exit 2
fi
cmake --build "$build" -j "$(getconf _NPROCESSORS_ONLN)" --target faltung_compare >&2
exec "$build/faltung_compare" "$@"
