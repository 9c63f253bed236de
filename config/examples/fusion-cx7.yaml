# NICs fused in pairs under concurrent connections, on NVIDIA ConnectX-7.
# It has not run on this hardware; see docs/reference/transport.md.
#
#   muster transport fusion-cx7.yaml --cluster cluster.yaml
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
      - name: fused
        env:
          NCCL_NET: IB
          NCCL_NET_PLUGIN: none
          NCCL_IB_MERGE_NICS: 1
          # SITE: your devices, each with its neighbour on the PCIe tree.
          NCCL_NET_FORCE_MERGE: mlx5_0,mlx5_1;mlx5_2,mlx5_3;mlx5_4,mlx5_5;mlx5_6,mlx5_7
          NCCL_IB_QPS_PER_CONNECTION: 2          # for each NIC, so a connection has 4
          NCCL_IB_SPLIT_DATA_ON_QPS: 1
  transport:
    threads: [2, 4, 16]
    expect: {fused_nics: 2}                      # fail unless every rank's device is fused
  checks:
    transport: rdma
  validation:
    profile: smoke
  artifacts:
    output_dir: runs
