# Ten hours of eight collectives on the whole cluster, as AMD's acceptance guide
# asks. It publishes no bandwidth for more than two nodes; `muster thresholds`
# derives limits from your own good runs. The sizes are those of its one-node test.
#
# Source: github.com/ROCm/system-acceptance-docs at 23e7312, in docs/index.md.
rccl:
  run:
    backend: rccl
    env_script_local: ../../env_scripts/thor2.sh
    num_ranks: 1024
    ranks_per_node: 8
    collectives: [all_reduce, all_gather, scatter, gather,
                  reduce_scatter, sendrecv, alltoall, alltoallv]
    start_size: 8
    end_size: 8G
    duration: 10h
  validation:
    profile: smoke
  checks:
    transport: rdma
  artifacts:
    output_dir: runs
    reports: [html]
