# Collectives on host memory over TCP: for machines without GPUs, and for the
# front-end network.
#
#   muster run config.yaml                          on this machine
#   muster run config.yaml --cluster cluster.yaml   on the cluster, once num_ranks is raised
rccl:
  run:
    backend: host
    # Sent to the nodes; env_script would name a file that is already there.
    env_script_local: ../../env_scripts/host.sh
    num_ranks: 2                # nodes = num_ranks / ranks_per_node
    ranks_per_node: 2
    collectives: [all_reduce, all_gather, broadcast, alltoall]
    datatype: float
    start_size: 1K              # K, M and G are powers of 1024
    end_size: 4M
    step_factor: 4
    warmups: 10
    iterations: 20
  validation:
    profile: smoke              # none | smoke | thresholds | strict
    # With profile thresholds or strict:
    # thresholds:
    #   all_reduce:
    #     bus_bw: {4M: 1.0}     # GB/s, at least
  artifacts:
    output_dir: runs
    reports: [html]             # written beside run.json; also junit, markdown, csv
