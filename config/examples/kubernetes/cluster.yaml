# The nodes, as Kubernetes has them. muster uses your kubectl and kubeconfig.
cluster:
  kubernetes:
    image: rocm-with-rccl:latest    # put your own here; it needs the vendor's libraries, bash and coreutils
    namespace: muster               # rbac.yaml creates it
    gpu_resource: amd.com/gpu       # or nvidia.com/gpu
    pod_template: pod.yaml
    # node_selector: pool=new       # chooses the nodes by label, in place of the list below
    # rack_label: topology.kubernetes.io/zone
  # Without this list and without node_selector, muster takes every node that has the GPU resource.
  nodes:
    - node[01-02]                   # put your own here, as `kubectl get nodes` names them
