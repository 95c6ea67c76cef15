#!/usr/bin/env bash
# check_deb.sh FILE.deb: it must declare what its program links and loads, and ship the Slurm script.
set -euo pipefail
unpacked=$(mktemp --directory)
trap 'rm -rf "$unpacked"' EXIT
dpkg-deb --extract "$1" "$unpacked"
declared=$(dpkg-deb --field "$1" Depends | sed 's/([^)]*)//g; s/[,|]/ /g')

needed=(openmpi-bin hdf5-filter-plugin hdf5-filter-plugin-blosc-serial)
program=$unpacked/usr/bin/lockstep
for library in $(objdump --private-headers "$program" | awk '$1 == "NEEDED" { print $2 }'); do
  case $library in
    libcudart.*) needed+=('cuda-cudart-*') ;;
    libnvrtc.*) needed+=('cuda-nvrtc-*') ;;
    libcublas*) needed+=('libcublas-*') ;;
    libcudnn.*) needed+=('libcudnn9-*') ;;
    libnccl.*) needed+=(libnccl2) ;;
    libopenblas.*) needed+=('libopenblas0*') ;; # any of its builds will do
    *)
      file=$(realpath "$(ldd "$program" | awk -v name="$library" '$1 == name { print $3 } $1 ~ "/" name { print $1 }')")
      # Packages may list a file of /usr/lib under /lib.
      needed+=("$(dpkg-query --search "*${file#/usr}" | cut --delimiter=: --fields=1)")
      ;;
  esac
done
for package in "${needed[@]}"; do
  [[ -n $package && " $declared " == *\ $package\ * ]] || { echo "FAILED: $1 does not depend on $package" >&2 && exit 1; }
done
test -x "$unpacked/usr/share/lockstep/train.sbatch"
echo "$1 declares all that it needs"
