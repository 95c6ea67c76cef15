#!/usr/bin/env bash
# Runs launch/train.sbatch and `--ranks` on a Slurm cluster of two nodes, made from namespaces and Debian's packages.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/launchers/common.sh
unpacked=$root/build-slurm

# The packages are only unpacked, so no daemon starts on this machine, now or at its next boot.
if [[ ${1:-} != inside ]]; then
  if ((EUID == 0)) && [[ ! -e $unpacked/done ]]; then
    mkdir -p "$unpacked/partial"
    apt-get update -qq
    apt-get install -qq --download-only --reinstall --no-install-recommends -o Dir::Cache::archives="$unpacked" \
      slurmctld slurmd slurm-client munge
    for package in "$unpacked"/*.deb; do dpkg-deb --extract "$package" "$unpacked"; done
    touch "$unpacked/done"
  fi
  in_namespaces tests/launchers/slurm.sh
fi

start_cluster() {
  mkdir -p /run/munge /run/slurm/host{0,1}
  cp -a "$unpacked/usr" /run/usr
  mount -t overlay overlay -o lowerdir=/run/usr:/usr /usr
  export SLURM_CONF=/run/slurm/slurm.conf
  cat >"$SLURM_CONF" <<'END'
ClusterName=test
SlurmctldHost=host0
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n/spool
SlurmdPidFile=/run/slurm/%n/pid
TmpFS=/run/slurm/%n
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MailProg=/bin/true
# A requeued job waits this long.
AuthInfo=cred_expire=5
# From SIGTERM to SIGKILL, which the peer of a dead rank waits out.
KillWait=8
NodeName=host[0-1] CPUs=8
PartitionName=all Nodes=ALL Default=YES
END
  mungekey --keyfile=/run/munge/key
  munged --force --key-file=/run/munge/key --log-file="$PWD/munge.log" --seed-file=/run/munge/seed
  slurmctld-wlm -D >slurmctld.log 2>&1 &
  local host
  for host in host0 host1; do
    local node=(env SLURM_CONF="$SLURM_CONF" slurmd-wlm -D -d /usr/sbin/slurmstepd-wlm)
    [[ $host == host0 ]] || node=("$root/tests/recovery/three_hosts.sh" "$host" "${node[@]}")
    "${node[@]}" >"$host.log" 2>&1 &
  done
  eventually nodes_are_idle
}

nodes_are_idle() { [[ $(sinfo --noheader --format='%D %t') == '2 idle' ]]; }

# submit NAME [OPTION...] -- COMMAND...: one rank on each node. Prints the job's number; its output is NAME.log.
submit() {
  local options=(--parsable --output="$1.log" --nodes=2 --ntasks-per-node=1 --cpus-per-task=1 --gpus-per-node=0)
  while shift && [[ $1 != -- ]]; do options+=("$1"); done
  sbatch "${options[@]}" "$root/launch/train.sbatch" "${@:2}"
}

# job_has JOB FIELD=VALUE...
job_has() {
  local fields field
  fields=$(scontrol --oneliner show job "$1")
  for field in "${@:2}"; do [[ $fields == *" $field "* ]] || return; done
}

enter_work_folder
start_cluster

echo "Slurm: exit codes survive a rank that exits late, and a bad job is not requeued"
exits 75 srun --mpi=pmix --kill-on-bad-exit --nodes=2 "$scenarios" stop >codes.log 2>&1
exits 2 srun --mpi=none --kill-on-bad-exit --nodes=2 "$lockstep" doctor >>codes.log 2>&1
for scenario in bad-everywhere bad-on-one-rank; do
  job=$(submit "$scenario" -- "$scenarios" "$scenario")
  eventually job_has "$job" JobState=FAILED ExitCode=2:0 Restarts=0
done

echo "Slurm: --ranks works in a shell that srun started, more than once"
# shellcheck disable=SC2016
srun --mpi=pmix --ntasks=1 bash -c 'for run in a b; do "$0" train job.yaml --out $run --ranks 2 || exit; done' \
  "$lockstep" >shell.log 2>&1
says shell.log 'Training on 2 x' 2

echo "Slurm: doctor proves both nodes, under srun and with --ranks in an allocation"
srun --mpi=pmix --nodes=2 "$lockstep" doctor --json >doctor.log 2>&1
salloc --nodes=2 "$lockstep" doctor --json --ranks 2 >>doctor.log 2>&1
says doctor.log '^{"ok":true,.*"host":"host0".*"host":"host1"' 2

echo "Slurm: a time limit and a hang-up save and requeue, and only failures use up the restarts"
job=$(LOCKSTEP_RESTARTS=1 submit run -- "${endless[@]}" --out run)
eventually says run.log 'Training on 2 x' 1
scontrol update JobId="$job" TimeLimit=2 # Slurm looks at limits twice a minute, and then warns
eventually job_has "$job" Restarts=1
scontrol update JobId="$job" TimeLimit=60
eventually says run.log 'Resuming from' 1
scancel --batch --signal=HUP "$job"
for starts in 2 3; do
  eventually says run.log 'Resuming from' "$starts"
  kill -KILL "$(rank_with "SLURM_JOB_ID=$job" SLURM_PROCID=1)"
done
eventually job_has "$job" JobState=FAILED Restarts=3
says run.log 'Stopped on request and saved' 2
[[ ! -e slurm-$job.failures ]]

echo "Slurm: a cancelled job saves, and is not requeued"
job=$(submit cancelled -- "${endless[@]}" --out cancelled)
eventually says cancelled.log 'Training on 2 x' 1
scancel "$job"
eventually job_has "$job" JobState=CANCELLED Restarts=0
says cancelled.log 'Stopped on request and saved' 1
