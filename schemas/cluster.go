package schemas

// Cluster is what stands under the key "cluster" of a cluster file.
type Cluster struct {
	SSH SSH `json:"ssh,omitzero"`
	// Run a pod on each node, through kubectl, in place of a login.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	// Let several nodes be one machine, as in a test bed.
	AllowSharedNodes bool `json:"allow_shared_nodes"`
	// Variables for every node, set before the env script.
	Env Env `json:"env,omitempty" config:"nullable"`
	// Run the workers in containers.
	Container *Container `json:"container,omitempty"`
	// A run uses the first num_ranks / ranks_per_node of these. They may be left out beside `kubernetes` or `container`.
	Nodes []Node `json:"nodes,omitempty" validate:"min=1,dive"`
}

// SSH says how to log in. What is left out comes from OpenSSH's client config.
type SSH struct {
	User    string `json:"user,omitempty"`
	KeyFile Path   `json:"key_file,omitempty"`
	Port    int    `json:"port,omitempty" validate:"min=1,max=65535"`
	// The file that host keys are verified against.
	KnownHosts    Path          `json:"known_hosts,omitempty"`
	HostKeyPolicy HostKeyPolicy `json:"host_key_policy,omitempty"`
	// Jump hosts as for ssh -J: [user@]host[:port], separated by commas.
	Jump string `json:"jump,omitempty"`
	// OpenSSH's client config to read in place of ~/.ssh/config.
	ConfigFile Path `json:"config_file,omitempty"`
}

// HostKeyPolicy says what becomes of a host whose key is not yet known. A
// changed key is always refused.
type HostKeyPolicy string

// The host key policies.
const (
	HostKeyStrict    HostKeyPolicy = "strict"
	HostKeyAcceptNew HostKeyPolicy = "accept-new"
)

// Choices lists the valid values.
func (HostKeyPolicy) Choices() []string { return names(HostKeyStrict, HostKeyAcceptNew) }

// Node is one machine. In a file, a bare host may stand for it, and a host may
// hold ranges: gpu[001-127].
type Node struct {
	// What SSH connects to, or the node's name in Slurm.
	Host string `json:"host" config:"required"`
	// What results call the node; the host by default.
	Name string `json:"name,omitempty"`
	Port int    `json:"port,omitempty" validate:"min=1,max=65535"`
	// The address at which other nodes reach it under the host backend.
	DataIP string `json:"data_ip,omitempty"`
	Rack   string `json:"rack,omitempty"`
	// A script on this node, in place of the config's.
	EnvScript Path `json:"env_script,omitempty"`
	// Variables for this node; they win over the env script.
	Env Env `json:"env,omitempty" config:"nullable"`
}
