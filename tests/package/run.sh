#!/usr/bin/env bash
# Uses Lockstep from outside its checkout: installed, from its .deb, and fetched from the last commit.
set -euo pipefail
cd "$(dirname "$0")/../.."
source launch/setup.sh

root=$PWD
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
install_packages ccache git dpkg-dev file
build_into build-cpu -DLOCKSTEP_CUDA=OFF -DLOCKSTEP_TESTS=OFF -DLOCKSTEP_WERROR=ON
cmake --install build-cpu --prefix "$work/prefix" >/dev/null
cpack --config build-cpu/CPackConfig.cmake -B "$work/deb"
cp -r tests/package "$work/project"
cd "$work"

dpkg-deb --extract deb/lockstep_*.deb unpacked
"$root/tests/package/check_deb.sh" deb/lockstep_*.deb
diff <(cd prefix && find . -type f | sort) <(cd unpacked/usr && find . -type f | sort)
awk 'BEGIN { print "x,label"; for (i = 0; i < 200; ++i) print i "," (i < 100 ? "low" : "high") }' >events.csv
prefix/bin/lockstep init events.csv >/dev/null
on_ranks 2 unpacked/usr/bin/lockstep train job.yaml --out run | grep 'epoch 30/30.*valid_auc 1 '

# check_outside FOLDER: builds the project there, which must learn, and give the same loss on one rank and three.
# The installed program must export its run as the project itself does.
check_outside() {
  local ranks
  cmake --build "$1" --target outside --parallel "$(nproc)"
  for ranks in 1 3; do
    on_ranks "$ranks" "$1/outside" "$1/run$ranks" >"$1/said$ranks"
    prefix/bin/lockstep export "$1/run$ranks" "$1/exported.onnx"
    cmp "$1/exported.onnx" "$1/run$ranks/model.onnx"
    grep --quiet Pow "$1/run$ranks/own_form.onnx"
  done
  awk '$1 == "result" { print; loss[++n] = $3; learnt += $2 > 0.95 }
       END { exit !(learnt == 2 && (loss[1] - loss[2]) ^ 2 < 1e-10) }' "$1/said1" "$1/said3"
}

cmake -S project -B installed -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix"
check_outside installed

fetch=(-S project -G Ninja -DLOCKSTEP_GIT_URL="file://$root" -DLOCKSTEP_GIT_TAG="$(git -C "$root" rev-parse HEAD)"
  -DFETCHCONTENT_BASE_DIR="$work/fetched" -DLOCKSTEP_CUDA=OFF -DLOCKSTEP_WERROR=ON -DCMAKE_BUILD_TYPE=Release
  -DCMAKE_CXX_EXTENSIONS=OFF -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
cmake -B cloning "${fetch[@]}"
# From a folder inside the clone, the compiler sees the paths that it saw in the checkout, so ccache has every file.
cmake -B fetched/lockstep-src/build "${fetch[@]}"
CCACHE_BASEDIR=$work check_outside fetched/lockstep-src/build
