# Your site's part of each pod. muster adds the image, the command, the GPUs, /dev/shm and the node.
# Lines marked SITE depend on your cluster: confirm each of them.
apiVersion: v1
kind: Pod
# metadata:
#   annotations:                    # SITE: with Multus, one network for each rail
#     k8s.v1.cni.cncf.io/networks: rail0,rail1,rail2,rail3,rail4,rail5,rail6,rail7
spec:
  # hostNetwork: true               # SITE: if the pods use the node's own interfaces
  # imagePullSecrets: [{name: registry-login}]
  # tolerations:                    # SITE: for nodes that are cordoned until they are accepted
  #   - {key: node.kubernetes.io/unschedulable, operator: Exists}
  containers:
    - name: muster
      securityContext:
        capabilities:
          add: [IPC_LOCK]           # RDMA needs locked memory
        # privileged: true          # lets muster read the kernel log and the PCIe bridges' ACS settings
      # resources:
      #   limits:
      #     rdma/ib: 1              # SITE: the resource of your RDMA device plugin
