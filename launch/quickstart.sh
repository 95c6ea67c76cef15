#!/usr/bin/env bash
# Builds Lockstep and trains Fashion-MNIST under mpirun: in full on all GPUs, or briefly on two CPU ranks.
# Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
source launch/setup.sh

install_packages dataset-fashion-mnist
build_into build -DLOCKSTEP_TESTS=OFF "$@"

job=examples/fashion_mnist.yaml
if build/lockstep check "$job" --device cuda 2>/dev/null; then
  IFS=, read -ra gpus <<<"${CUDA_VISIBLE_DEVICES:-$(nvidia-smi --query-gpu=index --format=csv,noheader | paste -sd,)}"
  ranks=${#gpus[@]}
  options=(--device cuda)
else
  echo "No GPU can be used, so this is a short run on two CPU ranks."
  ranks=2
  options=(--device cpu --set train.steps=300 --set train.batch=128)
fi

mkdir -p runs
run=$(mktemp --directory runs/quickstart-XXXX)
command=(build/lockstep train "$job" --out "$run" "${options[@]}")
echo "mpirun -np $ranks ${command[*]}"
on_ranks "$ranks" "${command[@]}"
