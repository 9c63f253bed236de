# The acceptance of two or more nodes of eight MI300X, in the order of AMD's guide.
#
# Every limit names its source:
#   [guide]  github.com/ROCm/system-acceptance-docs at 23e7312, in docs/gpus/mi300x.md and docs/common/
#   [rvs]    github.com/ROCm/ROCmValidationSuite at 21584e1, in rvs/conf/MI300X/gst_single.conf
#   [azure]  github.com/Azure/azurehpc-health-checks at 0e0a1ac, in conf/nd96isr_mi300x_v5.conf
#
# muster's burn stage has not run on an AMD GPU. Try it on a node that you know to be good
# before you reject another one for missing a limit.
#
#   muster plan config.yaml --cluster cluster.yaml
#   muster run config.yaml --cluster cluster.yaml --detach
rccl:
  acceptance:                     # printed in the report
    title: Acceptance of MI300X nodes
    # customer: Example Corp
    # site: Hall 2
    # contract: PO 4711
  run:
    backend: rccl
    # Sent to the nodes. Go through its SITE lines first.
    env_script_local: ../../env_scripts/thor2.sh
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
        gpu_pci_id: "1002:74a1"
        gpu_links: 7              # a full mesh of eight
        gpu_pcie_width: 16
        gpu_pcie_speed_gts: 32
        gpu_temperature_c: {max: 85}
        kernel_cmdline: [iommu=pt, pci=realloc=off]
        numa_balancing: off
        memory: {min: 1.4T}      # a little below what is installed

    - name: gpu-speed
      kind: burn
      on_failure: exclude
      burn:
        tests: [memory_bandwidth, host_copy, gemm, peer_copy]
        gemm_time: 15s
        # The shapes of [rvs]. It also takes whole numbers from -2 to 2 for the 16-bit types, and from 1 to 10 for the others.
        gemm:
          bf16: {m: 4864, n: 4096, k: 8192, transpose: a, input: integers}
          fp16: {m: 4864, n: 4096, k: 8192, transpose: a, input: integers}
          fp32: {m: 3072, n: 3072, k: 3072, transpose: a, input: integers}
          fp64: {m: 8192, n: 8192, k: 8192, transpose: a, input: integers}
        tolerance: 0.05           # as in [rvs]; the others allow no slack, but measure with other programs
        limits:
          memory_copy_bw: 4177    # [guide], with BabelStream
          memory_triad_bw: 3885
          host_to_device_bw: 48   # [azure], with rocm-bandwidth-test
          device_to_host_bw: 48
          peer_copy_bw: 44
          bf16_tflops: 581        # [rvs], which takes its best interval where muster takes the mean
          fp16_tflops: 639
          fp32_tflops: 100
          fp64_tflops: 70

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
            bus_bw: {8G: 304}     # [guide]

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
