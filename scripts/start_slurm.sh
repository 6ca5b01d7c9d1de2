#!/bin/sh
# Starts a one-node Slurm from Debian's packages, as root. Only for a throwaway machine: it writes /etc/slurm.
# Then: PIXELRL_TEST_PARTITION=test pytest -k slurm
set -eu
[ ! -e /etc/slurm/slurm.conf ] || grep -q pixelrl-test /etc/slurm/slurm.conf || {
    echo "This machine already has a Slurm configuration, which is left alone." >&2
    exit 2
}
sh "$(dirname "$0")/system_packages.sh" slurm-wlm munge
node=$(hostname -s)
mkdir -p /run/munge /var/spool/slurmctld /var/spool/slurmd
chown munge /run/munge
cat > /etc/slurm/slurm.conf <<CONFIG
ClusterName=pixelrl-test
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=sched_interval=2
AuthInfo=cred_expire=10
ReturnToService=2
MaxArraySize=2
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=test Nodes=$node Default=YES
CONFIG
runuser -u munge -- munged --force
slurmctld -c
slurmd
