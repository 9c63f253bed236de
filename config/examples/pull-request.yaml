# A regression gate for pull requests to NCCL. See docs/guides/regression.md.
#
#   muster ab pull-request.yaml --cluster cluster.yaml --base origin/master --head HEAD
rccl:
  run:
    backend: nccl
    num_ranks: 16
    ranks_per_node: 8
    collectives: [all_reduce, all_gather, reduce_scatter, alltoall]
    start_size: 1K
    end_size: 4G
    step_factor: 4
  ab:
    require_baseline_sha: true
    git:
      repository: ~/src/nccl
      build: make -j src.build
      library: build/lib/libnccl.so
      cache_dir: /shared/muster-builds   # the nodes must see it too
  validation:
    profile: smoke
  artifacts:
    output_dir: runs
    reports: [markdown]
