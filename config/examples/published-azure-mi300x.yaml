# One node of eight MI300X, held to the figure of Azure's health check for its
# own such machines. That check takes the mean of both placements, where this
# holds each to the limit. It also sets HSA_NO_SCRATCH_RECLAIM=1.
#
# Source: github.com/Azure/azurehpc-health-checks at 0e0a1ac, in
# conf/nd96isr_mi300x_v5.conf.
rccl:
  run:
    backend: rccl
    num_ranks: 8
    ranks_per_node: 8
    collectives: [all_reduce]
    start_size: 16G
    end_size: 16G
  validation:
    profile: thresholds
    tolerance: 0                # the source allows no slack
    placement: both
    thresholds:
      all_reduce:
        bus_bw: {16G: 314}
  artifacts:
    output_dir: runs
