#!/usr/bin/env bash
# Runs `--ranks` and `doctor` on three hosts under Open MPI 5, whose libmpi can stand in for that of 4.
# It comes from conda-forge, so this needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/launchers/common.sh

if [[ ${1:-} != inside ]]; then
  [[ -x build-open-mpi/bin/mpirun ]] ||
    micromamba create --quiet --yes --prefix "$root/build-open-mpi" --override-channels --channel conda-forge openmpi=5.0
  in_namespaces tests/launchers/open_mpi_5.sh
fi

enter_work_folder
export PATH=$root/build-open-mpi/bin:$PATH LD_LIBRARY_PATH=$root/build-open-mpi/lib
export PRTE_MCA_plm_ssh_agent=$root/tests/recovery/three_hosts.sh PRTE_MCA_plm_ssh_no_tree_spawn=1
printf 'host%s slots=1\n' 0 1 2 >hosts

echo "Open MPI 5: doctor, under mpirun's default binding"
mpirun -np 2 --oversubscribe "$lockstep" doctor >doctor.log 2>&1
says doctor.log '^lockstep .*Open MPI v5' 1
says doctor.log '2 rank(s) agrees' 1

echo "Open MPI 5: a bad job is not repeated"
exits 2 "$lockstep" train job.yaml --out bad --ranks 2 --restarts 1 --set train.batch=0 >bad.log 2>&1
says bad.log 'lockstep: error' 1

echo "Open MPI 5: three hosts get the environment, outlast a death and a freeze, and save on a hang-up"
NCCL_ALGO=ring "${endless[@]}" --out run --set train.timeout=10 --ranks 3 --hostfile hosts --restarts 2 >run.log 2>&1 &
supervisor=$!
starts=0
for signal in KILL STOP; do
  eventually says run.log 'Training on 3 x' $((++starts))
  kill "-$signal" "$(rank_with OMPI_COMM_WORLD_RANK=2 NCCL_ALGO=ring)"
done
eventually says run.log 'Training on 3 x' 3
says run.log 'from rank 2 on host2: dead, frozen' 1 || says run.log 'from rank 2 on host2: dead, frozen' 2
kill -HUP "$supervisor"
exits 75 wait "$supervisor"
says run.log 'Stopped on request and saved' 1
