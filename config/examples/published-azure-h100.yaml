# One node of eight H100, held to the figure of Azure's health check for its
# own such machines. That check takes the mean of both placements, where this
# holds each to the limit.
#
# Source: github.com/Azure/azurehpc-health-checks at 0e0a1ac, in
# conf/nd96isr_h100_v5.conf.
rccl:
  run:
    backend: nccl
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
        bus_bw: {16G: 460}
  artifacts:
    output_dir: runs
