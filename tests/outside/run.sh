#!/usr/bin/env bash
# Checks build/lockstep, or the program in $LOCKSTEP, against outside tools. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
source launch/setup.sh

install_python build-checks tests/outside/requirements.txt
build-checks/bin/python -B -m pytest --quiet -p no:cacheprovider tests/outside "$@"
