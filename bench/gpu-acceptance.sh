#!/usr/bin/env bash
# Proves a GPU in under eight minutes. Run it from the bundle that scripts/bundle.sh makes.
#
#   gpu-acceptance.sh [--device cuda|cpu] [--output DIR] [PART...]
#
# Each part has a time limit, and a failure does not stop the rest. DIR gets summary.txt, log.txt
# and the records. `--device cpu` rehearses everything that needs no GPU, at small sizes.
set -uo pipefail

bench=$(dirname "$(realpath "$0")")
bin=$bench/../bin
python=${PYTHON:-python3}
# Each part with its limit in seconds; they add up to 470.
declare -A limits=([ops]=45 [sanitizer]=30 [replay]=20 [nccl]=15 [mpi]=15 [parity]=45 [profile]=80
  [throughput]=215 [properties]=5)
all_parts=(ops sanitizer replay nccl mpi parity profile throughput properties)
device=cuda output=acceptance parts=()
skipped=77

small=(run resnet50 --image-size 32 --batch-size 4 --classes 10 --steps 2 --warmup 1 --no-tune)
needs_gpu() { [[ $device == cuda ]] || { echo "needs a GPU"; exit $skipped; }; }
# GoogleTest exits 0 when it skips, which must not count as a pass.
gpu_tests() { "$bin/$1" --gtest_filter="$2" | tee /dev/stderr | grep -E '^\[  PASSED  \] [1-9]'; }

part_ops() {
  "$bin/trainbench" doctor --device "$device" | tee /dev/stderr | grep '^ops' || return
  [[ $device == cpu ]] || gpu_tests gpu_ops_test '*'
}

part_sanitizer() {
  needs_gpu
  command -v compute-sanitizer >/dev/null || { echo "compute-sanitizer is not installed"; exit $skipped; }
  # Only our own kernels, which keeps it short. cuDNN probes the runtime with calls that fail.
  compute-sanitizer --error-exitcode 1 --target-processes all --report-api-errors no \
    --kernel-name kns=trainbench "$bin/trainbench" "${small[@]}" --device cuda --no-graph
}

part_replay() {
  needs_gpu
  gpu_tests training_test 'GpuTraining.*:GpuPrecisions.*'
}

part_nccl() {
  needs_gpu
  "$bin/trainbench" "${small[@]}" --device cuda --comm nccl --output "$output/nccl.json" &&
    grep '"graph": true' "$output/nccl.json"
}

part_mpi() {
  "$bin/mpirun" -np 2 --bind-to none --oversubscribe --allow-run-as-root \
    env CUDA_VISIBLE_DEVICES="${first_gpu:-0}" "$bin/trainbench" "${small[@]}" \
    --device "$device" --comm mpi --output "$output/mpi.json" | tee /dev/stderr | grep status
}

part_parity() {
  # One ReLU that flips moves a gradient by up to 1e-2.
  "$python" "$bench/parity.py" resnet50 --trainbench "$bin/trainbench" --tolerance 2e-2 \
    --device "$device" --precision fp32 --no-tune
}

part_profile() {
  "$bin/trainbench" run resnet50 --device "$device" "${size[@]}" --profile \
    --trace "$output/trace.json" --output "$output/profile.json" | tee /dev/stderr | grep throughput
}

part_throughput() {
  local compare=("$python" "$bench/side_by_side.py" --trainbench "$bin/trainbench" --device "$device"
    --rounds 1 --min-speedup 1) status=0
  "${compare[@]}" mnist-cnn --modes "$mnist_modes" || status=1
  "${compare[@]}" resnet50 --modes "$resnet_modes" --mode-timeout 140 "${size[@]}" || status=1
  return $status
}

part_properties() {
  needs_gpu
  "$bin/device_properties" >"$output/device.json" && echo "saved as device.json"
}

while (($#)); do
  case $1 in
    --device | --output | --inside)
      declare "${1#--}=${2:?$1 needs a value}"
      shift
      ;;
    *)
      [[ $1 =~ ^[a-z]+$ && -v limits[$1] ]] || { echo "unknown part '$1'; the parts are ${all_parts[*]}" >&2; exit 2; }
      parts+=("$1")
      ;;
  esac
  shift
done
size=(--batch-size 256 --steps 40) mnist_modes=eager,cuda-graph resnet_modes=channels-last,compile-channels-last
if [[ $device == cpu ]]; then
  size=(--batch-size 4 --image-size 64 --steps 3) mnist_modes=channels-last resnet_modes=channels-last
fi
first_gpu=${CUDA_VISIBLE_DEVICES:-0}
first_gpu=${first_gpu%%,*}

# Each part runs in a process of its own, so that its limit can end it.
if [[ -v inside ]]; then
  "part_$inside"
  exit
fi

mkdir -p "$output" || exit 2
: >"$output/log.txt"
: >"$output/summary.txt"
((${#parts[@]})) || parts=("${all_parts[@]}")
failures=0
for part in "${parts[@]}"; do
  echo "=== $part" >>"$output/log.txt"
  start=$SECONDS
  # Alone, a part may take as long as all of them.
  limit=$((${#parts[@]} == 1 ? 470 : ${limits[$part]}))
  result=$(timeout --kill-after 1 "$limit" bash "$0" --device "$device" --output "$output" --inside "$part" \
    </dev/null 2> >(cat >>"$output/log.txt"))
  case $? in
    0) verdict=pass ;;
    "$skipped") verdict=skipped ;;
    124 | 137) verdict=timeout ;;
    *) verdict=FAIL ;;
  esac
  [[ $verdict == pass || $verdict == skipped ]] || failures=$((failures + 1))
  echo "$result" >>"$output/log.txt"
  printf '%-11s%-8s%4d s  %s\n' "$part" "$verdict" $((SECONDS - start)) "$(tail -n 1 <<<"$result")" |
    tee -a "$output/summary.txt"
done
((failures == 0))
