# All ten collectives between two processes on this machine. Needs no GPU:
#
#   muster run local.yaml
rccl:
  run:
    backend: host
    num_ranks: 2
    ranks_per_node: 2
    collectives: [all_reduce, all_gather, reduce_scatter, broadcast, reduce,
                  gather, scatter, sendrecv, alltoall, alltoallv]
    start_size: 1K
    end_size: 1M
    step_factor: 4
  validation:
    profile: thresholds
    thresholds:
      # Loose enough for a busy laptop; they only show what a gate looks like.
      all_reduce:
        bus_bw: {1M: 0.001}        # GB/s, at least
        latency_us: {1K: 100000}   # microseconds, at most
  artifacts:
    output_dir: runs
