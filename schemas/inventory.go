package schemas

// ClusterRecord describes the nodes of a run, in rank order.
type ClusterRecord struct {
	// The nodes' names.
	SelectedNodes []string `json:"selected_nodes"`
	// The nodes that were named, were not excluded, and that no stage has used.
	UnusedNodes []string `json:"unused_nodes,omitempty"`
	// Each node's data_ip, or else its host.
	LaunchHosts []string `json:"launch_hosts"`
	// "local", "ssh", "slurm" or "kubernetes".
	Launcher string `json:"launcher"`
	// The id of the job, under Slurm.
	SlurmJob string `json:"slurm_job,omitempty"`
	// The settings for the pods, under Kubernetes, with the context and namespace that were used.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	// The cluster file's container, without its flags and its command.
	Container        *Container `json:"container,omitempty"`
	AllowSharedNodes bool       `json:"allow_shared_nodes"`
	// The variables that the cluster file sets for every node. Releases before 0.3.0 did not record them.
	Env   Env         `json:"env,omitempty"`
	Nodes []Inventory `json:"nodes"`
}

// Inventory is what was found on a node. A field is absent if the node never reported it.
type Inventory struct {
	Name string `json:"name"`
	Host string `json:"host"`
	Rack string `json:"rack,omitempty"`
	// The variables that the cluster file sets for it.
	Env Env `json:"env,omitempty"`
	// The script that the cluster file names for it. Releases before 0.3.0 did not record it.
	EnvScript Path `json:"env_script,omitempty"`
	// The backend that its ranks started with.
	Backend Backend `json:"backend,omitempty"`
	// The image of the container or pod that its worker ran in. Absent on a bare node.
	Image *Image `json:"image,omitempty"`
	Machine
	Software
	GPUs []GPU `json:"gpus,omitempty"`
	NICs []NIC `json:"nics,omitempty"`
}

// Image identifies the image that a node has run.
type Image struct {
	// The name that the cluster file gives.
	Name string `json:"name"`
	// What the runtime reports for the running container, such as "sha256:" and a hash. Absent if it reports none.
	Digest string `json:"digest,omitempty"`
}

// Machine is a node's hardware and operating system.
type Machine struct {
	Hostname string `json:"hostname,omitempty"`
	Arch     string `json:"arch,omitempty"`
	Kernel   string `json:"kernel,omitempty"`
	// Equal on two nodes that are one machine.
	BootID      string `json:"boot_id,omitempty"`
	CPUs        int    `json:"cpus,omitempty"`
	MemoryBytes Size   `json:"memory_bytes,omitempty"`
}

// Software is what a rank really loaded.
type Software struct {
	Library *Library `json:"library,omitempty"`
	// The version of the GPU's kernel driver and of its user-space API.
	Driver string `json:"driver,omitempty"`
	// The net plugin that the library would find.
	NetPlugin *Library `json:"net_plugin,omitempty"`
	// Settings from the library's own config files, such as /etc/nccl.conf.
	LibraryConf Env `json:"library_conf,omitempty"`
}

// Library identifies a shared library.
type Library struct {
	Path    string `json:"path"`
	Version string `json:"version,omitempty"`
	Bytes   Size   `json:"bytes"`
	// The linker's hash of the file, where it has one.
	BuildID string `json:"build_id,omitempty"`
}

// GPU is the device of one rank.
type GPU struct {
	Model       string `json:"model"`
	Arch        string `json:"arch,omitempty"`
	BusID       string `json:"bus_id"`
	UUID        string `json:"uuid,omitempty"`
	MemoryBytes Size   `json:"memory_bytes"`
	FreeBytes   Size   `json:"free_bytes"`
	// The CPUs next to the GPU that the rank was bound to, if known.
	CPUs string `json:"cpus,omitempty"`
}

// NIC is one port of an RDMA device.
type NIC struct {
	Device    string  `json:"device"`
	Port      int     `json:"port"`
	State     string  `json:"state"`
	RateGbps  float64 `json:"rate_gbps"`
	LinkLayer string  `json:"link_layer,omitempty"`
	Firmware  string  `json:"firmware,omitempty"`
	// For RoCE: the network interface, and the largest payload of a packet that the interface's MTU allows.
	Interface string `json:"interface,omitempty"`
	MTU       int    `json:"mtu,omitempty"`
}
