#!/usr/bin/env bash
# unshare --net --uts --mount three_hosts.sh COMMAND...
# Runs COMMAND on host0, the first of three hosts made from namespaces. They vanish with their last process.
# host0 has the bridge, to which hostN is linked by portN. An mpirun in COMMAND reaches the others through this
# script, which also stands in for ssh.
set -euo pipefail

if [[ $1 == host[12] ]]; then
  # Like ssh, it passes on none of the environment. All hosts' profiles hide the GPUs, as the tests do.
  # shellcheck disable=SC2016
  exec env -i PATH="$PATH" HOME="${HOME:-/}" TMPDIR="${TMPDIR:-/tmp}" CUDA_VISIBLE_DEVICES=-1 \
    nsenter --net="/run/netns/$1" unshare --uts sh -c 'hostname "$0" && eval "$*"' "$@"
fi

mount --no-mtab -t tmpfs none /run
printf '127.0.0.1 localhost\n10.77.0.10 host0\n10.77.0.11 host1\n10.77.0.12 host2\n' >/run/hosts
mount --bind /run/hosts /etc/hosts
hostname host0
ip link set lo up
ip link add name switch type bridge
ip address add 10.77.0.10/24 dev switch
ip link set switch up
for n in 1 2; do
  ip netns add "host$n"
  ip link add name "port$n" master switch up type veth peer name eth0 netns "host$n"
  ip -n "host$n" address add "10.77.0.1$n/24" dev eth0
  ip -n "host$n" link set eth0 up
  ip -n "host$n" link set lo up
done

export OMPI_MCA_plm_rsh_agent=$0 OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_orte_leave_session_attached=1
export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=10.77.0.0/24 OMPI_MCA_oob_tcp_if_include=10.77.0.0/24
export OMPI_MCA_mpi_yield_when_idle=1
exec "$@"
