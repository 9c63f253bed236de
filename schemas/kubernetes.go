package schemas

// Kubernetes says how to run a pod on each node.
type Kubernetes struct {
	// The image with the vendor's libraries, bash and coreutils. It is required unless the pod template names one.
	Image string `json:"image,omitempty"`
	// The namespace of the pods; by default that of the kubeconfig's context.
	Namespace string `json:"namespace,omitempty"`
	// The kubeconfig's context; by default the current one.
	Context string `json:"context,omitempty"`
	// The resource that stands for a GPU, such as amd.com/gpu.
	GPUResource string `json:"gpu_resource,omitempty"`
	// How many GPUs each pod asks for; by default all that its node has.
	GPUsPerNode int `json:"gpus_per_node,omitempty" validate:"min=1,max=1024"`
	// A label selector that chooses the nodes, such as pool=new.
	NodeSelector string `json:"node_selector,omitempty"`
	// The label of a node that names its rack.
	RackLabel string `json:"rack_label,omitempty"`
	// A file with the site's Pod manifest, for RDMA resources, networks and tolerations.
	PodTemplate Path `json:"pod_template,omitempty"`
	// How long a pod may take to start, with the pull of its image; 15m by default.
	StartTimeout Duration `json:"start_timeout,omitempty"`
	// How long a pod may be kept from starting, as by a lack of GPUs or a failed pull; 1m by default.
	PendingTimeout Duration `json:"pending_timeout,omitempty"`
}
