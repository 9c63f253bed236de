# Acceptance of two nodes with eight GPUs each.
#
#   muster validate config.yaml --cluster cluster.yaml
#   muster run config.yaml --cluster cluster.yaml
rccl:
  run:
    backend: auto               # rccl or nccl, whichever the nodes have
    # Sent to the nodes. Go through its SITE lines first.
    env_script_local: ../../env_scripts/cx7.sh
    num_ranks: 16               # nodes = num_ranks / ranks_per_node
    ranks_per_node: 8
    collectives: [all_reduce, all_gather, reduce_scatter, broadcast,
                  gather, scatter, sendrecv, alltoall, alltoallv]
    datatype: float
    start_size: 1K              # K, M and G are powers of 1024
    end_size: 16G
    step_factor: 2
    warmups: 10
    iterations: 20
    cycles: 1                   # 12 for a later `muster compare`; or, for a soak, duration: 10h
  # matrix:
  #   kind: cartesian
  #   dimensions: {datatype: [float, bfloat16], env.NCCL_PROTO: [Simple, LL128]}
  validation:
    profile: thresholds         # none | smoke | thresholds | strict
    tolerance: 5%               # how far a measurement may miss its limit
    thresholds:
      all_reduce:
        # GB/s, at least. Put the figure from your contract here; AMD's
        # acceptance guide asks 304 of MI300X and MI325X.
        bus_bw: {8G: 304}
  checks:
    transport: rdma             # fail if the library falls back to sockets
  artifacts:
    output_dir: runs
    reports: [html]             # written beside run.json; also junit, markdown, csv
