# The acceptance of two or more nodes of eight H100 SXM, in the order of AMD's guide.
#
# Every limit names its source:
#   [azure]   github.com/Azure/azurehpc-health-checks at 0e0a1ac, in conf/nd96isr_h100_v5.conf
#   [sichek]  github.com/scitix/sichek at b6344db, in components/nvidia/config/
#   [dcgm]    github.com/NVIDIA/DCGM at 72fa3fe, in nvvs/diag-skus.yaml.in
#
#   muster plan config.yaml --cluster cluster.yaml
#   muster run config.yaml --cluster cluster.yaml --detach
rccl:
  acceptance:                     # printed in the report
    title: Acceptance of H100 nodes
    # customer: Example Corp
    # site: Hall 2
    # contract: PO 4711
  run:
    backend: nccl
    # Sent to the nodes. Go through its SITE lines first.
    env_script_local: ../../env_scripts/cx7.sh
    num_ranks: all
    ranks_per_node: 8
    collectives: [all_reduce]
    start_size: 8
    end_size: 16G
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
        gpu_count: 8              # [sichek], as are all of these
        gpu_pci_id: "10de:2330"
        gpu_links: 18
        gpu_persistence: on
        driver: {min: 535.129.03}
        cuda: {min: 12.2}
        gpu_temperature_c: {max: 75}
        gpu_memory_temperature_c: {max: 95}

    # These sources have no figure for GEMM that names its type and shape. It is held to the fleet alone.
    - name: gpu-speed
      kind: burn
      on_failure: exclude
      burn:
        tests: [memory_bandwidth, host_copy, gemm, peer_copy]
        gemm_time: 15s
        limits:
          memory_triad_bw: 1905   # [dcgm]: 75% of what NVIDIA saw with a program of its own
          host_to_device_bw: 48   # [azure], with nvbandwidth, whose method muster follows
          device_to_host_bw: 48
          peer_copy_bw: 335       # [azure], where the GPU reads from its peer; in muster it writes

    - name: burn-in
      kind: burn
      on_failure: exclude
      duration: 2h                # muster's choice; these sources name none
      burn:
        tests: [memory_patterns, burn_in]
        memory_passes: 1000

    # - {name: dcgm, kind: command, command: dcgmi diag -r 3, timeout: 1h, on_failure: exclude}

    - name: each-node
      scope: node
      on_failure: exclude
      validation:
        profile: thresholds
        tolerance: 0              # the source allows no slack
        placement: both
        thresholds:
          all_reduce:
            bus_bw: {16G: 460}     # [azure], which takes the mean of both placements

    # These sources have no figure for two nodes. Put the one from your contract here.
    # Each port is held to its own rate and to the others of its rail. This stage has run only on soft RoCE.
    - name: links
      kind: fabric
      on_failure: exclude

    - name: pairs
      scope: pair
      on_failure: exclude
      checks: {transport: rdma}   # fail if the library falls back to sockets

    # No figure is published for the whole cluster. `muster thresholds` derives limits from your own good runs.
    - name: cluster
      checks: {transport: rdma}
      run:
        collectives: &all [all_reduce, all_gather, reduce_scatter, scatter, gather, sendrecv, alltoall, alltoallv]

    - name: soak
      checks: {transport: rdma}
      run: {collectives: *all, duration: 10h}
