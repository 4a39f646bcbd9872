#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. Arguments go to ctest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages build demo test
install_python_packages & # Mostly a download, so it need not hold up the build.
build release ON
wait $!
ctest --preset release --parallel 2 "$@"
