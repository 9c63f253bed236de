# A whole acceptance in small, on host memory over TCP. It needs no GPU, and
# takes a few seconds. The plans for GPUs have the same form.
#
#   muster run config.yaml                          on this machine
#   muster run config.yaml --cluster cluster.yaml   on every node of the cluster
rccl:
  acceptance:                   # for the report's first page; all are optional
    title: Trial acceptance
    # customer: The buyer
    # site: Hall 2
    # contract: PO 417
    # engineer: The seller
  run:                          # each stage starts from these settings
    backend: host
    # Sent to the nodes; env_script would name a file that is already there.
    env_script_local: ../../env_scripts/host.sh
    num_ranks: all
    ranks_per_node: 2
    collectives: [all_reduce, alltoall]
    start_size: 1K              # K, M and G are powers of 1024
    end_size: 256K
    step_factor: 16
    warmups: 2
    iterations: 5
    cycles: 12                  # enough for a later `muster compare` to decide
  validation:
    profile: smoke              # the data is checked, and the speed is only recorded
  artifacts:
    output_dir: runs
    reports: [html]
  stages:
    - name: audit
      kind: audit
      on_failure: exclude       # a node that fails is left out of the later stages
      # `muster expect runs` prints an expect block from a good node.
    - name: site-check
      kind: command
      command: test -w /tmp     # put your own tool here; it must exit 0
      on_failure: exclude
    - name: each-node
      scope: node
      on_failure: exclude
    - name: whole
    - name: soak
      run: {collectives: [all_reduce], duration: 2s}
