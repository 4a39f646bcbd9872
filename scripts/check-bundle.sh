#!/usr/bin/env bash
# Makes the bundle, unpacks it elsewhere, and runs the GPU acceptance on the CPU with an
# empty environment. As root, this machine's own Open MPI is hidden too.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

scripts/bundle.sh
install_python_packages
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
tar -C "$folder" -xf build/trainbench-bundle.tar.xz
data=()
if [[ -n ${TRAINBENCH_TEST_DATA:-} ]]; then
  for photo in "$TRAINBENCH_TEST_DATA"/photos/*.JPEG; do
    install -D -m 644 -t "$folder/photos/$(basename "$photo" .JPEG)" "$photo"
  done
  data=(--data "$(realpath "$TRAINBENCH_TEST_DATA/mnist")" --data photos)
fi
cd "$folder"

hidden=()
if unshare --mount true 2>/dev/null; then
  # shellcheck disable=SC2016
  hidden=(unshare --mount sh -ec 'for folder in /usr/lib/*/openmpi /usr/lib/*/pmix2 /usr/share/openmpi /etc/openmpi
    do mount -t tmpfs none "$folder"; done; exec "$@"' sh)
fi
# On shared cores, PyTorch's spinning threads would run it into the parts' time limits.
"${hidden[@]}" env -i PYTHON="$cache/venv/bin/python" OMP_WAIT_POLICY=passive \
  /bin/bash trainbench/bench/gpu-acceptance.sh --device cpu "${data[@]}" || {
  cat acceptance/log.txt
  exit 1
}
for library in mpi onednn; do
  grep -qF "\"$library\": \"$(realpath "$folder")/trainbench/lib/" acceptance/mpi.json || {
    echo "The run did not use the bundle's $library." >&2
    exit 1
  }
done
echo "The bundle works."
