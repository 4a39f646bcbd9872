#!/usr/bin/env bash
# Usage: scripts/fuzz.sh [SECONDS [TARGET...]]
# Builds the libFuzzer targets in tests/fuzz and runs them side by side, ten minutes by default.
# With 0 seconds it only builds. Needs clang and its sanitizer runtime (libclang-rt-22-dev).
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-600}
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
  mapfile -t targets < <(basename -s .cpp tests/fuzz/*.cpp)
fi

build=build/fuzz
cmake -S . -B "$build" -G Ninja --log-level=WARNING \
  -DCMAKE_C_COMPILER="${CC:-clang-22}" -DCMAKE_CXX_COMPILER="${CXX:-clang++-22}" \
  -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link \
  -DTRAINBENCH_FUZZ=ON -DTRAINBENCH_SANITIZE=ON -DTRAINBENCH_WERROR=OFF
cmake --build "$build" --target "${targets[@]/#/fuzz_}"
((seconds > 0)) || exit 0

pids=()
for target in "${targets[@]}"; do
  mkdir -p "$build/corpus/$target"
  case $target in
    table) seeds=(thresholds/tables) ;;
    log) seeds=(tests/fuzz/seeds/log tests/results/logs) ;;
    *) seeds=("tests/fuzz/seeds/$target") ;;
  esac
  "$build/bin/fuzz_$target" -max_total_time="$seconds" -timeout=60 -print_final_stats=1 \
    -artifact_prefix="$build/$target-" "$build/corpus/$target" "${seeds[@]}" \
    >"$build/$target.log" 2>&1 &
  pids+=($!)
done

status=0
for i in "${!targets[@]}"; do
  log=$build/${targets[i]}.log
  if wait "${pids[i]}"; then
    echo "${targets[i]}: clean after $(awk '/number_of_executed_units/ {print $2}' "$log") inputs"
  else
    echo "${targets[i]}: failed; see $log"
    status=1
  fi
done
exit "$status"
