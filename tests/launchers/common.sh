# shellcheck shell=bash
# For the tests of launchers, which source this from the repository's root once the tests are built.
# LOCKSTEP names the program, if it is not in build/.
source launch/setup.sh

root=$PWD
lockstep=$(realpath "${LOCKSTEP:-build/lockstep}")
# shellcheck disable=SC2034
scenarios=${lockstep%/*}/tests/launch_scenarios
# shellcheck disable=SC2034
endless=("$lockstep" train job.yaml --set train.steps=100000000)

# in_namespaces SCRIPT: runs it again on the first of three hosts, with the argument `inside`. Whatever it starts
# ends with it.
in_namespaces() {
  local namespaces=(--net --uts --mount --ipc --pid --fork --mount-proc)
  if ! unshare "${namespaces[@]}" true 2>/dev/null; then
    echo "SKIPPED: $1 may not make namespaces, which needs root" >&2
    exit 0
  fi
  install_packages iproute2
  exec unshare "${namespaces[@]}" --kill-child "$root/tests/recovery/three_hosts.sh" "$root/$1" inside
}

# Moves to a folder that vanishes with the namespaces, and writes job.yaml. A failure shows the logs there.
enter_work_folder() {
  mkdir /run/work /run/tmp
  mount -t tmpfs none /dev/shm
  cd /run/work || exit
  export TMPDIR=/run/tmp CUDA_VISIBLE_DEVICES='' OPENBLAS_NUM_THREADS=1
  export OMPI_MCA_pml=ob1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  trap 'echo "FAILED: line $LINENO of $0" >&2' ERR
  trap '(($? == 0)) || tail -n 25 ./*.log >&2' EXIT
  cat >job.yaml <<'END'
data:
  train: {input: {random: normal, shape: [4096, 6]}, target: {random: integers, below: 3, shape: [4096]}}
model: [dense: {units: 10}, tanh, dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {adam: {lr: 0.01}}
train: {batch: 64, epochs: 1}
END
}

# eventually COMMAND...: repeats it until it succeeds, for two minutes at most.
eventually() {
  local end=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < end)) || { echo "FAILED: timed out on: $*" >&2 && exit 1; }
    sleep 0.1
  done
}

# says FILE TEXT COUNT: whether so many of its lines have that text.
says() { [[ -e $1 && $(grep --count -- "$2" "$1") == "$3" ]]; }

# exits CODE COMMAND...
exits() {
  local code=0
  "${@:2}" || code=$?
  ((code == $1)) || { echo "FAILED: exit code $code in place of $1 from: ${*:2}" >&2 && exit 1; }
}

# rank_with ASSIGNMENT...: prints the process of the lockstep whose environment has them all.
rank_with() {
  local process assignment
  for process in /proc/[0-9]*; do
    [[ $process/exe -ef $lockstep ]] || continue
    for assignment; do grep --quiet --null-data --line-regexp "$assignment" "$process/environ" || continue 2; done
    echo "${process#/proc/}"
  done
}
