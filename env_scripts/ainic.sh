# shellcheck shell=bash
# RCCL over AMD Pensando AINIC.
#
# muster sources this with bash on each node before it starts the ranks. Lines
# marked SITE depend on your fabric or installation: confirm each of them.

export ROCM_HOME=/opt/rocm    # SITE
export RCCL_HOME="$ROCM_HOME" # SITE: change for an RCCL built apart from ROCm
export PATH="$ROCM_HOME/bin:$PATH"
export LD_LIBRARY_PATH="$RCCL_HOME/lib:$ROCM_HOME/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

# The fabric.
export NCCL_SOCKET_IFNAME=eth0 # SITE: the interface on which the ranks find each other
# export NCCL_IB_HCA=ionic     # SITE: only if some RDMA devices must be left out
export NCCL_IB_GID_INDEX=1     # SITE: the RoCE v2 entry of the ports' GID table
export NCCL_IB_TC=0            # SITE: the traffic class that the switches keep lossless
export NCCL_IB_SL=0            # SITE: the service level
export NCCL_IB_FIFO_TC=0       # SITE: the traffic class of control messages

export NCCL_IB_TIMEOUT=30
export NCCL_IB_SPLIT_DATA_ON_QPS=0
export NCCL_PXN_DISABLE=0
export NCCL_IGNORE_CPU_AFFINITY=1
export HSA_NO_SCRATCH_RECLAIM=1

# AINIC.
export NCCL_CUMEM_ENABLE=0
export NCCL_DMABUF_ENABLE=0
export IONIC_LOCKFREE=all
export NCCL_IB_USE_INLINE=1
export NCCL_NET_OPTIONAL_RECV_COMPLETION=1
export NCCL_GDR_FLUSH_DISABLE=1
export RCCL_GDR_FLUSH_GPU_MEM_NO_RELAXED_ORDERING=0

# Optional: the ANP plugin, only for an RCCL without built-in AINIC support.
# export ANP_HOME_DIR=/opt/amd-anp # SITE
if [[ -n ${ANP_HOME_DIR:-} ]]; then
  anp_plugin="$ANP_HOME_DIR/build/librccl-anp.so"
  if [[ ! -r $anp_plugin ]]; then
    echo "ANP_HOME_DIR is set, but $anp_plugin cannot be read" >&2
    return 1
  fi
  export NCCL_NET_PLUGIN=librccl-anp.so
  export LD_LIBRARY_PATH="$ANP_HOME_DIR/build:$LD_LIBRARY_PATH"
  # Optional: remove this line if your build of the plugin loads without a preload.
  export LD_PRELOAD="$anp_plugin:$RCCL_HOME/lib/librccl.so${LD_PRELOAD:+:$LD_PRELOAD}"
fi
