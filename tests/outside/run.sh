#!/usr/bin/env bash
# Checks build/lockstep, or the program in $LOCKSTEP, against outside tools. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
source launch/setup.sh

install_python build-checks tests/outside/requirements.txt
# The download of published weights overflows on a timeout of more than 24 days, which some hosts set.
export HF_HUB_ETAG_TIMEOUT=600
build-checks/bin/python -B -m pytest --quiet -p no:cacheprovider --numprocesses "$(nproc)" tests/outside "$@"
