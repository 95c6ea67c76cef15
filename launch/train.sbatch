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

# srun kills the ranks on a hang-up, so it runs in a session of its own, and is sent USR1, which it passes on.
setsid srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$@" &
step=$!
is_cancelled=0
trap 'kill -USR1 "$step"' HUP USR1
trap 'is_cancelled=1; kill -USR1 "$step"' INT TERM
# A signal ends a wait early.
while kill -0 "$step" 2>/dev/null; do wait "$step"; done
wait "$step"
code=$?
((code != 128 + $(kill -l USR1))) || code=75 # stopped before the ranks could listen

# A run that was stopped always goes on. One that failed does so only a few times, since the fault may be its own.
# Slurm's count of restarts includes the stops, so each failure adds a line to a file.
failures=slurm-$SLURM_JOB_ID.failures
may_restart() { echo "$code" >>"$failures" && (($(wc -l <"$failures") <= ${LOCKSTEP_RESTARTS:-5})); }
if ((!is_cancelled && code != 0 && code != 2)) && { ((code == 75)) || may_restart; }; then
  scontrol requeue "$SLURM_JOB_ID"
else
  rm -f "$failures"
fi
exit "$code"
