# shellcheck shell=bash
# Set-up on Debian and Ubuntu, for scripts to source from the repository's root. CUDA is used if it is there.

# Lets ccache serve a copy of the sources in another folder.
export CCACHE_BASEDIR=$PWD

build_packages=(
  cmake g++ ninja-build openmpi-bin libopenmpi-dev libopenblas-dev libboost-dev libboost-program-options-dev
  libfmt-dev libyaml-cpp-dev nlohmann-json3-dev zlib1g-dev pkg-config libhdf5-dev libminizip-dev
  libfast-float-dev libprotozero-dev libjpeg-dev libpng-dev libtiff-dev libwebp-dev libstb-dev python3-pip
  libmuparser-dev libutf8proc-dev liblzf-dev libzstd-dev hdf5-filter-plugin hdf5-filter-plugin-blosc-serial
)

# install_packages [PACKAGE...]: installs those that are missing, of these and of the build's own.
install_packages() {
  local package missing=() as_root=()
  for package in "${build_packages[@]}" "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing with apt: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing[@]}"
}

# install_python FOLDER REQUIREMENTS: a virtual environment with those pinned packages.
install_python() {
  install_packages python3-venv
  echo "Installing with pip into $1/: $(paste -sd' ' "$2")"
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
}

# build_into FOLDER [CMAKE_OPTION...]
build_into() {
  # Unlike -G, the variable leaves alone a folder that was made with another generator.
  CMAKE_GENERATOR=Ninja cmake -S . -B "$@"
  cmake --build "$1" --parallel "$(nproc)"
}

# on_ranks COUNT COMMAND...
on_ranks() {
  mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$@"
}
