#!/usr/bin/env bash
# A SLURM of two nodes on this machine, with its state in the folder $1. It lives until its input ends.
# Run it as root under `unshare --net --mount --pid --fork --mount-proc`, where it reaches nothing.
set -euo pipefail
state=$1
mkdir -p "$state"/{etc,controller,one,two} /run/munge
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
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
AuthInfo=cred_expire=5
NodeName=DEFAULT CPUs=$(nproc) RealMemory=8000 Features=alike
NodeName=one NodeAddr=127.0.0.1 Port=17001
NodeName=two NodeAddr=127.0.0.1 Port=17002
PartitionName=other Nodes=one Default=YES
PartitionName=bench Nodes=one,two
CONF
mount --bind "$state/etc" /etc/slurm
slurmctld
for node in one two; do
  unshare --uts sh -c "hostname $node && slurmd -N $node"
done
until [[ $(sinfo -h -p bench -o '%D %t') == "2 idle" ]]; do
  ((SECONDS < 60))
  sleep 0.2
done
echo ready
cat > /dev/null
