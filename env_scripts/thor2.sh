# shellcheck shell=bash
# RCCL over Broadcom Thor2.
#
# muster sources this with bash on each node before it starts the ranks. Lines
# marked SITE depend on your fabric or installation: confirm each of them.

export ROCM_HOME=/opt/rocm    # SITE
export RCCL_HOME="$ROCM_HOME" # SITE: change for an RCCL built apart from ROCm
export PATH="$ROCM_HOME/bin:$PATH"
export LD_LIBRARY_PATH="$RCCL_HOME/lib:$ROCM_HOME/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

# The fabric.
export NCCL_SOCKET_IFNAME=eth0 # SITE: the interface on which the ranks find each other
# The "=" makes these whole names. Without it, bnxt_re1 would also take bnxt_re10 and up.
export NCCL_IB_HCA="=bnxt_re0,bnxt_re1,bnxt_re2,bnxt_re3,bnxt_re4,bnxt_re5,bnxt_re6,bnxt_re7" # SITE: the back-end devices
export NCCL_IB_GID_INDEX=3     # SITE: the RoCE v2 entry with the port's IP address; 0 and 1 are link-local
export NCCL_IB_TC=0            # SITE: the traffic class that the switches keep lossless
export NCCL_IB_SL=0            # SITE: the service level

export NCCL_IB_TIMEOUT=30
export NCCL_IB_SPLIT_DATA_ON_QPS=0
export NCCL_PXN_DISABLE=0
export NCCL_IGNORE_CPU_AFFINITY=1
export HSA_NO_SCRATCH_RECLAIM=1

# Thor2. From ROCm 7.1 on, GPU memory cannot be registered with the NIC without CUMEM.
export NCCL_CUMEM_ENABLE=1
export NCCL_DMABUF_ENABLE=1
export NCCL_NET_PLUGIN=none
