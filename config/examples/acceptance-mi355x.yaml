# The acceptance of two or more nodes of eight MI355X, in the order of AMD's guide.
#
# Every limit names its source:
#   [guide]  github.com/ROCm/system-acceptance-docs at 23e7312, in docs/gpus/mi355x.md and docs/common/
#   [rvs]    github.com/ROCm/ROCmValidationSuite at 21584e1, in rvs/conf/MI355X/gst_single.conf
#
# muster's burn stage has not run on an AMD GPU. Try it on a node that you know to be good
# before you reject another one for missing a limit.
#
#   muster plan config.yaml --cluster cluster.yaml
#   muster run config.yaml --cluster cluster.yaml --detach
rccl:
  acceptance:                     # printed in the report
    title: Acceptance of MI355X nodes
    # customer: Example Corp
    # site: Hall 2
    # contract: PO 4711
  run:
    backend: rccl
    # Sent to the nodes. Go through its SITE lines first.
    env_script_local: ../../env_scripts/ainic.sh
    num_ranks: all
    ranks_per_node: 8
    collectives: [all_reduce]
    start_size: 8
    end_size: 8G
    cycles: 12                    # enough for `muster compare` to decide against a later run
  validation:
    profile: smoke
  artifacts:
    output_dir: runs
    reports: [html]

  stages:
    - name: audit
      kind: audit
      on_failure: exclude
      expect:                     # `muster expect runs` prints the versions of a good node, to add here
        gpu_count: 8              # [guide], as are all of these but gpu_links
        gpu_pci_id: "1002:75a3"
        gpu_links: 7              # a full mesh of eight
        gpu_pcie_width: 16
        gpu_pcie_speed_gts: 32
        gpu_temperature_c: {max: 85}
        kernel_cmdline: [iommu=pt, pci=realloc=off]
        numa_balancing: off
        memory: {min: 2.75T}      # a little below what is installed
        rocm: {min: 7.0.1}

    # These sources have no figure for memory, copies, fp32 or fp64. Those are held to the fleet alone.
    - name: gpu-speed
      kind: burn
      on_failure: exclude
      burn:
        tests: [memory_bandwidth, host_copy, gemm, peer_copy]
        gemm_time: 15s
        # The shape and values of [rvs]. It calls hipBLASLt, to which ROCBLAS_USE_HIPBLASLT=1 makes rocBLAS hand over.
        gemm:
          bf16: {m: 8192, n: 8192, k: 16384, transpose: a, input: integers}
          fp16: {m: 8192, n: 8192, k: 16384, transpose: a, input: integers}
        tolerance: 0.05           # as in [rvs]
        limits:
          bf16_tflops: 956        # [rvs], which takes its best interval where muster takes the mean
          fp16_tflops: 946

    - name: burn-in
      kind: burn
      on_failure: exclude
      duration: 2h                # [guide] asks for 14 h 40 min of AGFHC in all
      burn:
        tests: [memory_patterns, burn_in]
        memory_passes: 1000

    # The guide's checklist names AGFHC, which AMD hands out. No test of muster's stands for it.
    # - {name: agfhc, kind: command, command: /opt/site/run-agfhc.sh, timeout: 16h, on_failure: exclude}

    - name: each-node
      scope: node
      on_failure: exclude
      validation: &published
        profile: thresholds
        tolerance: 0              # the source allows no slack
        placement: in_place
        thresholds:
          all_reduce:
            bus_bw: {8G: 350}     # [guide], in rccl-benchmarking.md; its page for this GPU asks only 304

    # Each port is held to its own rate and to the others of its rail. This stage has run only on soft RoCE.
    - name: links
      kind: fabric
      on_failure: exclude

    - name: pairs
      scope: pair
      on_failure: exclude
      checks: {transport: rdma}   # fail if the library falls back to sockets
      validation: *published      # [guide] has the same figure for two nodes

    # No figure is published for the whole cluster. `muster thresholds` derives limits from your own good runs.
    - name: cluster
      checks: {transport: rdma}
      run:
        collectives: &all [all_reduce, all_gather, reduce_scatter, scatter, gather, sendrecv, alltoall, alltoallv]

    - name: soak
      checks: {transport: rdma}
      run: {collectives: *all, duration: 10h}
