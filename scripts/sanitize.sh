#!/usr/bin/env bash
# Runs every CPU and CUDA kernel under AddressSanitizer and UndefinedBehaviorSanitizer.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages build test
build sanitize ON kernel_tests
ctest --preset sanitize --parallel 2 --label-regex kernels --no-tests=error
