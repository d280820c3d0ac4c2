#!/usr/bin/env bash
# A SLURM of one node, with its state in the folder $1. It lives until its input ends.
# Run it as root under `unshare --net --mount --pid --fork --mount-proc`, where it reaches nothing.
set -euo pipefail
state=$1
mkdir -p "$state"/{etc,controller,node} /run/munge
ip link set lo up
# Without an address besides 127.0.0.1, the resolver gives SLURM none.
ip addr add 127.0.0.2/8 dev lo

mount -t tmpfs -o mode=755 munge /run/munge
mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file "$state/munge.log" \
  --pid-file /run/munge/pid --seed-file /run/munge/seed

cat > "$state/etc/slurm.conf" <<CONF
ClusterName=assay
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000 Features=alike
PartitionName=other Nodes=node Default=YES
PartitionName=bench Nodes=node
CONF
mount --bind "$state/etc" /etc/slurm
slurmctld
slurmd -N node
until [[ $(sinfo -h -p bench -o %t) == idle ]]; do
  ((SECONDS < 60))
  sleep 0.2
done
echo ready
cat > /dev/null
