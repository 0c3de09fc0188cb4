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

for installer in micromamba mamba conda; do
  command -v "$installer" >/dev/null || continue
  echo "Installing oneDNN into $prefix with $installer" >&2
  "$installer" create --quiet --yes --prefix "$prefix" \
    --override-channels --channel conda-forge 'onednn>=3.13=omp*' >&2
  exit 0
done

echo "install-onednn: install micromamba (https://mamba.readthedocs.io), mamba or conda," \
  "or set FALTUNG_ONEDNN to the prefix of a oneDNN 3.13 or later" >&2
exit 2
