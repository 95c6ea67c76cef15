#!/usr/bin/env bash
# Builds Lockstep and runs its tests. Arguments go to ctest, as in `tests/run.sh -R Gradient`.
set -euo pipefail
cd "$(dirname "$0")/.."
source launch/setup.sh

install_packages libgtest-dev iproute2
build_into build -DLOCKSTEP_TESTS=ON -DLOCKSTEP_WERROR=ON
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
