# IB-CAST's scheduler under concurrent connections, with RCCL on NVIDIA ConnectX-7.
# It has not run on this hardware; see docs/reference/transport.md.
#
#   muster transport ib-cast-cx7.yaml --cluster cluster.yaml
rccl:
  run:
    env_script_local: ../../env_scripts/cx7.sh   # go through its SITE lines first
    num_ranks: 16
    ranks_per_node: 8
    # For `muster run` with the same settings; the suite has its own sizes.
    collectives: [sendrecv]
    start_size: 1K
    end_size: 16M
  matrix:
    kind: variants
    cases:
      - name: ib-cast
        env:
          NCCL_NET: IB-CAST
          NCCL_NET_PLUGIN: none                  # a plugin would displace it
          NCCL_IB_QPS_PER_CONNECTION: 4
          NCCL_IB_SPLIT_DATA_ON_QPS: 1
          RCCL_IB_QP_SCHED_ENABLE: 1
          RCCL_IB_QP_SCHED_LOG_PATH: /tmp        # for each queue pair's share
          RCCL_IB_QP_SCHED_LOG_INTERVAL: 10000   # microseconds
          NCCL_IB_MERGE_NICS: 0
  transport:
    threads: [2, 4, 16]
    expect: {queue_pairs: 4}                     # fail unless the live connections have them
  checks:
    transport: IB-CAST
  validation:
    profile: smoke
  artifacts:
    output_dir: runs
