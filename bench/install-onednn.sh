#!/usr/bin/env bash
# usage: bench/install-onednn.sh PREFIX
# Installs conda-forge's oneDNN, with OpenMP threads, unless PREFIX already holds one.
set -euo pipefail

prefix=${1:?usage: bench/install-onednn.sh PREFIX}
[[ -f $prefix/include/dnnl.hpp ]] && exit 0

# Creating an environment can wipe the folder.
if [[ -d $prefix && -n $(ls -A "$prefix") ]]; then
  echo "install-onednn: $prefix holds other files and no oneDNN; remove it or name another" >&2
  exit 2
fi

echo "Installing oneDNN into $prefix; FALTUNG_ONEDNN can name a 3.13 or later of your own" >&2
"$(dirname "$0")/../scripts/conda" create --quiet --prefix "$prefix" \
  --override-channels --channel conda-forge 'onednn>=3.13=omp*'
