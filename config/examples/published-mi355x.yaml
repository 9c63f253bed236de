# One node of eight MI350X or MI355X, held to AMD's published figure. For two nodes
# the figure is the same: set num_ranks to 16, and add your NIC's env script.
#
# Source: github.com/ROCm/system-acceptance-docs at 23e7312, in
# docs/common/rccl-benchmarking.md and docs/network/validation.md. Its pages
# for these GPUs, such as docs/gpus/mi355x.md, ask only 304.
rccl:
  run:
    backend: rccl
    num_ranks: 8
    ranks_per_node: 8
    collectives: [all_reduce]
    start_size: 8
    end_size: 8G
  validation:
    profile: thresholds
    tolerance: 0                # the source allows no slack
    placement: in_place
    thresholds:
      all_reduce:
        bus_bw: {8G: 350}
  artifacts:
    output_dir: runs
