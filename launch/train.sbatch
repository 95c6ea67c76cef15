#!/usr/bin/env bash
# Runs a training command under Slurm until it is done, through time limits, preemption and failures:
#
#   sbatch --nodes=4 launch/train.sbatch build/lockstep train job.yaml --out run
#
#SBATCH --job-name=lockstep
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$@"
code=$?

# A run that was stopped always goes on. One that failed does so only early on, since the fault may be its own.
restarts=${SLURM_RESTART_COUNT:-0}
if ((code == 75 || (code != 0 && code != 2 && restarts < ${LOCKSTEP_RESTARTS:-5}))); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$code"
