# The nodes. A run takes the first num_ranks / ranks_per_node of them.
cluster:
  # What is left out here comes from ~/.ssh/config and the SSH agent.
  ssh:
    host_key_policy: strict     # accept-new trusts a host on first contact
    # user: acceptance
    # key_file: ~/.ssh/id_ed25519
    # jump: bastion
  nodes:
    - node[01-02]               # put your own hosts here
    # - {host: 10.0.0.5, name: spare, port: 2222, rack: r2, env: {NCCL_SOCKET_IFNAME: eth1}}
