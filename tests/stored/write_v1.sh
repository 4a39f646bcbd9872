#!/usr/bin/env bash
# How v1/ was written: write_v1.sh PREFIX FOLDER, where PREFIX holds the bin/ and share/ of a build
# of commit a5cb0d24cbb7a078263c9dfee7c03b31f1c63aac. Start from a copy of this for a new version.
# Never write v1/ again: users' files do not change either.
set -euo pipefail

# Namespaces give the files a neutral host name and neutral paths.
if [[ ${1:?} != --inside ]]; then
  mkdir "${2:?}"
  exec unshare --map-root-user --uts --mount env -i PATH=/mnt/bin:/usr/bin:/bin HOME=/mnt \
    bash "$(realpath "$0")" --inside "$(realpath "$1")" "$(realpath "$2")"
fi
hostname node-1
mount -t tmpfs none /mnt
mkdir -p /mnt/bin /mnt/work
cp "$2/bin/trainbench" /mnt/bin
cp -r "$2/share" /mnt
cd /mnt/work
mkdir records checkpoints weights digits
cp -r /mnt/share/trainbench/{tables,suites} .

two_ranks() {
  mpirun -np 2 -q --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader \
    --mca pml ob1 --mca plm_rsh_agent /bin/false --mca oob_tcp_if_include lo "$@"
}
exits() {
  local status=0
  "${@:2}" || status=$?
  ((status == $1))
}
tiny=(--device cpu --threads 1 --warmup 0 --batch-size 4)
mlp=(mnist-mlp "${tiny[@]}" --image-size 2 --classes 3)

# MNIST's format: 20 and 8 random images of 2x2 pixels, in 3 classes.
python3 - <<'PYTHON'
import random, struct
random.seed(1)
for split, count in (("train", 20), ("t10k", 8)):
    with open(f"digits/{split}-images-idx3-ubyte", "wb") as file:
        file.write(struct.pack(">4I", 0x803, count, 2, 2) + random.randbytes(4 * count))
    with open(f"digits/{split}-labels-idx1-ubyte", "wb") as file:
        file.write(struct.pack(">2I", 0x801, count) + bytes(i % 3 for i in range(count)))
PYTHON

# Records.
build=(--image "team/pytorch-training:2.6.0-cpu-py312-cu126@sha256:$(printf 'ab%.0s' {1..32})"
  --commit 1a2b3c4 --instance-type c5.large --series nightly --label team=vision)
trainbench run "${mlp[@]}" --data digits --epochs 2 --label-smoothing 0.1 "${build[@]}" \
  --output records/ok.json
trainbench run "${mlp[@]}" --mode infer --steps 3 --output records/infer.json
two_ranks trainbench run "${mlp[@]}" --steps 3 --output records/two-ranks.json
two_ranks trainbench allreduce --device cpu --max-bytes 4K --output records/allreduce.json
exits 2 trainbench run "${mlp[@]}" --weights absent --output records/failed.json
exits 3 trainbench run "${mlp[@]}" --steps 20 --lr 1e30 --output records/invalid.json
exits 124 trainbench run "${mlp[@]}" --steps 1000000000 --timeout 1s --output records/timeout.json
imported() { # RATE DAY [OPTION...]
  echo "total images/sec: $1" |
    trainbench import - --model resnet50 --nodes 4 --instance-type p3.16xlarge \
      --image team/tensorflow-training:2.2.0-gpu --started-at "2026-03-$2T02:00:00Z" "${@:3}"
}
imported 10400 01 --output records/imported.json

# A derived table, and four series with a drop of 20%. The first has no decision.
for day in 01 02 03; do imported "104$day" $day --output "good/"; done
trainbench thresholds derive good --output tables/derived.json
nights() { # SERIES RATE DAY...
  for day in "${@:3}"; do
    imported $(($2 + 10#$day % 3)) "$day" --series "$1" --output - >>"history/$1.jsonl"
  done
}
mkdir history
for series in undecided accepted retired; do
  nights $series 1000 0{1..6}
  nights $series 800 0{7..9}
done
nights pinned 1000 0{1..3}
trainbench history accept history --series accepted --reason 'a slower, correct kernel'
trainbench history retire history --series retired --reason 'no longer shipped'
trainbench history pin history --series pinned --reason 'release 2.2'
# With its earlier records pruned, only the pin knows that series' level.
rm history/pinned.jsonl
nights pinned 800 09

# A night of a suite: one native run and one command.
cat >suites/own.jsonc <<'JSON'
{
  "schema": 1,
  "name": "own",
  "thresholds": "floor.json",
  "history": {"max_slowdown": "10%"},
  "entries": [
    {"name": "native", "models": "mnist-mlp",
     "options": ["--device", "cpu", "--threads", 1, "--steps", 3, "--warmup", 0]},
    {"name": "script", "command": "echo total images/sec: $RATE", "import": ["--model", "resnet50"]}
  ]
}
JSON
echo '{"schema": 1, "tables": [{"metric": "images_per_sec", "above": 0}]}' >suites/floor.json
RATE=500 trainbench suite suites/own.jsonc --output nights
trainbench history pin nights --series native --reason 'first night'
rm -f nights/.lock nights/*/{.lock,report.html}

# Checkpoints in the middle of an epoch. Beside each are its options, and the record and a sample of
# the weights (every 13th of a large tensor) of the same run when it is not interrupted.
checkpoint() { # NAME LAUNCHER STEPS OPTION...
  local folder=checkpoints/$1
  "$2" trainbench run "${@:4}" --steps "$3" --checkpoint "$folder"
  "$2" trainbench run "${@:4}" --save whole --output "$folder/unbroken.json"
  echo "${*:4}" >"$folder/options"
  python3 - "$folder/unbroken-weights.safetensors" <<'PYTHON'
import array, json, struct, sys
with open("whole", "rb") as file:
    header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    data = file.read()
header.pop("__metadata__", None)
sample = b""
for entry in header.values():
    values = array.array("f", data[slice(*entry["data_offsets"])])
    values = values[:: 13 if len(values) > 1000 else 1]
    entry.update(shape=[len(values)], data_offsets=[len(sample), len(sample) + 4 * len(values)])
    sample += values.tobytes()
text = json.dumps(header).encode()
with open(sys.argv[1], "wb") as file:
    file.write(struct.pack("<Q", len(text)) + text + sample)
PYTHON
  rm whole
}
checkpoint cnn env 3 mnist-cnn "${tiny[@]}" --image-size 6 --classes 3 --epoch-size 8 --epochs 3
checkpoint mlp-adadelta env 7 "${mlp[@]}" --epoch-size 20 --epochs 2 --optimizer adadelta \
  --lr-schedule cosine
checkpoint mlp-explicit two_ranks 7 "${mlp[@]}" --data digits --epochs 3 --seed 7 --lr 0.03 \
  --lr-schedule step --lr-drops 1,2 --lr-warmup-epochs 2.5 --label-smoothing 0.1 --momentum 0.8 \
  --weight-decay 0.001

# Weights, and the logits that they give.
trainbench run "${mlp[@]}" --data digits --epochs 2 --save weights/mlp.safetensors
trainbench run "${mlp[@]}" --data digits --mode infer --weights weights/mlp.safetensors \
  --predictions weights/mlp-logits.safetensors

# Captures: two workers' tensors, and reductions of every collection.
two_ranks trainbench run "${mlp[@]}" --steps 3 --capture captures/tensors --capture-interval 2 \
  --capture-workers all --capture-collections inputs,losses --capture-regex fc3
trainbench run "${mlp[@]}" --steps 1 --capture captures/reductions --capture-collections all \
  --capture-reductions l2,abs_max

rm -r good
cp -r . "$3"
