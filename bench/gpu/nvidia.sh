#!/usr/bin/env bash
# usage: bench/gpu/nvidia.sh --build
#        bench/gpu/nvidia.sh [REPORT]
# Tests and times the CUDA back end on this machine's GPU, in under 10 minutes and with no network:
# conformance, compute-sanitizer, then the comparison with cuDNN. The report goes to REPORT, by
# default build/nvidia-report.txt. The programs come from build/nvidia, which --build fills on any
# machine with nvcc and cuDNN, GPU or not. Git ignores that folder, so copy it with the checkout.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
kit=$root/build/nvidia

build() {
  local built=$root/build/release
  "$root/scripts/install-packages" build test
  cmake -S "$root" --preset release --log-level=WARNING \
    -DFALTUNG_CUDA=ON -DFALTUNG_HIP=OFF -DFALTUNG_BUILD_GPU_TESTS=ON >/dev/null
  cmake --build "$built" -j "$(getconf _NPROCESSORS_ONLN)" \
    --target gpu_hardware_test faltung_gpu_compare
  rm -rf "$kit"
  mkdir -p "$kit"
  cp "$built/tests/gpu/gpu_hardware_test" "$built/faltung_gpu_compare" "$kit"
  # The one library that a machine with CUDA and cuDNN may lack.
  ldd "$kit/faltung_gpu_compare" | awk '/libfmt/ { print $3 }' | xargs --no-run-if-empty cp -t "$kit"
}

# step NAME SECONDS COMMAND...
step() {
  local status=0
  printf '\n== %s\n' "$1"
  timeout --kill-after=5 "$2" "${@:3}" || status=$?
  case $status in
    0) printf '== %s: passed\n' "$1" ;;
    77) printf '== %s: skipped\n' "$1" && return ;;
    124 | 137) printf '== %s: FAILED, not done in %s s\n' "$1" "$2" ;;
    *) printf '== %s: FAILED with status %s\n' "$1" "$status" ;;
  esac
  ((status == 0)) || failed=1
}

# One test, with its output in one piece.
conformance() {
  local failed=0 output
  output=$(step "$1" 140 "$kit/gpu_hardware_test" --gtest_brief=1 --gtest_filter="$1" 2>&1
    exit $failed) || failed=1
  printf '%s\n' "$output"
  return $failed
}

# A bad access spoils the GPU's context for good, so each test gets a process. Most of their time
# goes to the reference on the CPU, so several run at once.
each_conformance_test() {
  # shellcheck disable=SC2016 # $1 is the inner shell's
  "$kit/gpu_hardware_test" --gtest_list_tests --gtest_filter='*/cuda-NoGpu.*' |
    awk '/^[^ ]/ { suite = $1 } /^ / { print suite $1 }' |
    xargs --max-args=1 --max-procs="$(nproc)" bash -c 'conformance "$1"' conformance
}

run() {
  local failed=0 tests=("$kit/gpu_hardware_test" --gtest_brief=1) tool cudnn
  local sanitized='*Aligned*/cuda:*Stencils/cuda:*Convert*/cuda'
  # Where there is no other cuDNN, PyTorch's may serve.
  cudnn=$(python3 -c 'import nvidia.cudnn as c; print(c.__path__[0] + "/lib")' 2>/dev/null || true)
  export LD_LIBRARY_PATH=$kit${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}${cudnn:+:$cudnn}
  # Makes a missing GPU a failure, where the tests would otherwise skip.
  export FALTUNG_TEST_REQUIRE_GPU=1
  cd "$root"

  export kit
  export -f step conformance each_conformance_test
  step conformance 150 bash -o pipefail -c each_conformance_test
  for tool in memcheck racecheck; do
    step "compute-sanitizer, $tool" 45 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      "${tests[@]}" --gtest_filter="$sanitized"
  done
  step "comparison with cuDNN" 300 "$kit/faltung_gpu_compare"
  return $failed
}

case ${1:-} in
  --build) build ;;
  -*) sed -n '2,7s/^# //p' "$0" >&2 && exit 2 ;;
  *)
    if [[ ! -x $kit/faltung_gpu_compare ]]; then
      echo "nvidia.sh: $kit holds no programs; run bench/gpu/nvidia.sh --build first" >&2
      exit 2
    fi
    run 2>&1 | tee "${1:-$root/build/nvidia-report.txt}"
    ;;
esac
