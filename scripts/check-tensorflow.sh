#!/usr/bin/env bash
# Runs the engines' tests on TensorFlow, which is too large a download for every change.
# Arguments go to pytest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages build test
install_python_packages
tensorflow=$cache/tensorflow
if ! "$tensorflow/bin/python" -c 'import tensorflow' 2>/dev/null; then
  echo "Installing into $tensorflow: tensorflow-cpu" >&2
  python3 -m venv "$tensorflow"
  "$tensorflow/bin/pip" install --quiet --disable-pip-version-check tensorflow-cpu
fi
if [[ -z ${TRAINBENCH:-} ]]; then
  build release ON trainbench
fi

TENSORFLOW_PYTHON=$tensorflow/bin/python "$cache/venv/bin/python" -m pytest tests/harness/test_engines.py "$@"
