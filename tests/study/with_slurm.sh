#!/bin/bash
# Usage: unshare -n -m with_slurm.sh SCRATCH COMMAND...
# Runs the command beside a one-node Slurm that only this network namespace's loopback can reach.
set -euo pipefail
scratch=$1
shift
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # without a second address Slurm cannot resolve even 127.0.0.1
mkdir -p "$scratch"/{etc,state,spool}
cat >"$scratch/etc/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$scratch/munge.sock
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
SlurmctldLogFile=$scratch/slurmctld.log
SlurmdLogFile=$scratch/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$scratch/completed.txt
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
MpiDefault=none
ReturnToService=2
AccountingStorageType=accounting_storage/none
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=debug Nodes=ALL Default=YES State=UP
CONF
# SLURM_CONF would not do: Snakemake's plugin drops it before it calls srun.
mount --bind "$scratch/etc" /etc/slurm

daemons=()
trap 'scancel --partition debug || true; kill "${daemons[@]}"; wait' EXIT
mungekey -c -k "$scratch/munge.key"
munged -F --key-file "$scratch/munge.key" --socket "$scratch/munge.sock" --pid-file "$scratch/munged.pid" \
    --seed-file "$scratch/munge.seed" &>"$scratch/munged.log" &
daemons+=($!)
for _ in {1..50}; do [ -S "$scratch/munge.sock" ] && break || sleep 0.1; done
slurmctld -D &>/dev/null &
daemons+=($!)
slurmd -D -N localhost &>/dev/null &
daemons+=($!)
for _ in {1..60}; do [ "$(sinfo -h -o %t)" = idle ] && break || sleep 0.5; done
timeout 1800 "$@"
