package schemas

// Check is the result of one check: passed or failed with its evidence, or not
// checked with the reason.
type Check struct {
	Name   CheckName   `json:"name"`
	Status CheckStatus `json:"status"`
	// What was checked, where one case has this check for each of several GPUs, ports or pairs.
	Subject string `json:"subject,omitempty"`
	// Whether a check that is not_checked has nothing to look at in this run, as
	// a check of GPUs on the host backend. It then leaves no gap in the verdict.
	Inapplicable bool `json:"inapplicable,omitempty"`
	// For a check that could not be made on some nodes: on how many others it passed.
	PassedNodes int `json:"passed_nodes,omitempty"`
	// What was found, or why the check could not be made.
	Reason string `json:"reason,omitempty"`
	// The nodes at fault.
	Nodes []string `json:"nodes,omitempty"`
	// What is wrong with them. Every node at fault has at least one finding, or is in a failed group.
	Findings []Finding `json:"findings,omitempty"`
	// What is odd but fails nothing.
	Notes []string `json:"notes,omitempty"`
	// Whether the config requires or ignores the check.
	Required bool `json:"required,omitempty"`
	Ignored  bool `json:"ignored,omitempty"`

	// The row that a gate judges; of several cycles and groups, the worst.
	RequestedSize Size `json:"requested_size,omitempty"`
	InPlace       *int `json:"in_place,omitempty"`
	Cycle         *int `json:"cycle,omitempty"`
	Group         *int `json:"group,omitempty"`
	// For a dip, the limit is the value measured at the gated size before.
	Limit     *float64 `json:"limit,omitempty"`
	Tolerance *float64 `json:"tolerance,omitempty"`
	Measured  *float64 `json:"measured,omitempty"`
	// How much better than the limit, as a fraction of it. The gate fails if it is worse by more than the tolerance.
	Margin *float64 `json:"margin,omitempty"`
	Unit   string   `json:"unit,omitempty"`
	// With a split: every group whose own measurements fail the check, in the order of the groups.
	FailedGroups []FailedGroup `json:"failed_groups,omitempty"`
}

// FailedGroup is the worst result of one group of a split that has failed a check.
type FailedGroup struct {
	Group int `json:"group"`
	// Absent if the group has ranks on every node, as a rail does.
	Nodes []string `json:"nodes,omitempty"`
	// Names the group, and says what was found.
	Reason string `json:"reason"`
	// For a gate: as in the check itself.
	Cycle    *int     `json:"cycle,omitempty"`
	Limit    *float64 `json:"limit,omitempty"`
	Measured *float64 `json:"measured,omitempty"`
	Margin   *float64 `json:"margin,omitempty"`
}

// Finding is one fault that a check found on a node.
type Finding struct {
	Node string `json:"node"`
	// Further nodes with the very same finding. Only a check that fails on more than 256 nodes uses it.
	SameOn []string `json:"same_on,omitempty"`
	// The part of the node that is at fault, such as a GPU, a port or a variable.
	Subject  string `json:"subject,omitempty"`
	Expected string `json:"expected,omitempty"`
	Found    string `json:"found"`
	// The finding as a sentence, with its remedy. Absent if "found" says it all.
	Message string `json:"message,omitempty"`
}

// Text gives the finding as a sentence, without the node's name.
func (f Finding) Text() string {
	if f.Message == "" {
		return f.Found
	}
	return f.Message
}

// CheckStatus is the outcome of a check.
type CheckStatus string

// The outcomes of a check.
const (
	Passed     CheckStatus = "passed"
	Failed     CheckStatus = "failed"
	NotChecked CheckStatus = "not_checked"
)

// Choices lists the valid values.
func (CheckStatus) Choices() []string { return names(Passed, Failed, NotChecked) }

// CheckName says what a check looks at.
type CheckName string

// Checks of a case's measurements.
const (
	CheckResults    CheckName = "results"
	CheckData       CheckName = "data"
	CheckSanity     CheckName = "sanity"
	CheckBusBW      CheckName = "bus_bw"
	CheckLatency    CheckName = "latency_us"
	CheckBWDip      CheckName = "bw_dip"
	CheckLatencyDip CheckName = "lat_dip"
)

// Checks that a config cannot ignore, since no work can run without them.
const (
	CheckReachable    CheckName = "reachable"
	CheckArchitecture CheckName = "architecture"
	CheckEnvScript    CheckName = "env_script"
	CheckRanks        CheckName = "ranks"
	CheckTLS          CheckName = "tls"
	CheckCleanup      CheckName = "cleanup"
)

// Checks of the nodes' health. The last three are made around each case.
const (
	CheckDistinctNodes CheckName = "distinct_nodes"
	CheckOtherRuns     CheckName = "other_runs"
	CheckImage         CheckName = "image"
	CheckGPUs          CheckName = "gpus"
	CheckMemory        CheckName = "memory"
	CheckRDMAPorts     CheckName = "rdma_ports"
	CheckMemlock       CheckName = "memlock"
	CheckOpenFiles     CheckName = "open_files"
	CheckFirewall      CheckName = "firewall"
	CheckLibrary       CheckName = "library"
	CheckDriver        CheckName = "driver"
	CheckNetPlugin     CheckName = "net_plugin"
	CheckGPUModel      CheckName = "gpu_model"
	CheckVariables     CheckName = "variables"
	CheckKernelLog     CheckName = "kernel_log"
	CheckRDMACounters  CheckName = "rdma_counters"
	CheckTransport     CheckName = "transport"
)

// HealthCheck is the name of a check that a config may require or ignore.
type HealthCheck CheckName

// Choices lists the valid values.
func (HealthCheck) Choices() []string {
	return names(CheckDistinctNodes, CheckOtherRuns, CheckImage, CheckGPUs, CheckMemory, CheckRDMAPorts, CheckMemlock, CheckOpenFiles,
		CheckFirewall, CheckLibrary, CheckDriver, CheckNetPlugin, CheckGPUModel, CheckVariables,
		CheckKernelLog, CheckRDMACounters, CheckGPUCounters, CheckTransport,
		CheckGPUECC, CheckGPULinks, CheckGPUState, CheckPCIeLinks, CheckPCIeErrors, CheckACS, CheckHostECC, CheckMajority)
}
