package schemas

import (
	"encoding/json"
	"strings"
)

// Struct tags in this file and in cluster.go drive four things: `json` names the key, `config` marks
// it required or nullable, `validate` bounds it, and `unit:"share"` lets it be written as a percentage.

// Config is what stands under the key "rccl" of a config file.
type Config struct {
	Acceptance AcceptanceConfig `json:"acceptance,omitzero"`
	Run        RunConfig        `json:"run" config:"required"`
	Matrix     Matrix           `json:"matrix,omitzero" config:"nullable"`
	Validation ValidationConfig `json:"validation" config:"required"`
	Checks     ChecksConfig     `json:"checks,omitzero"`
	Artifacts  ArtifactsConfig  `json:"artifacts" config:"required"`
	Diagnose   DiagnoseConfig   `json:"diagnose,omitzero"`
	Transport  TransportConfig  `json:"transport,omitzero"`
	AB         ABConfig         `json:"ab,omitzero"`
	// The steps of an acceptance, run in order. Without them, the config is one stage of collectives.
	Stages []StageConfig `json:"stages,omitempty" validate:"min=1,max=100,dive"`
}

// RunConfig says what to measure.
type RunConfig struct {
	// The collective library. auto picks rccl or nccl, never host.
	Backend Backend `json:"backend,omitempty"`
	// A bash script on the nodes, sourced before the ranks start.
	EnvScript Path `json:"env_script,omitempty"`
	// Instead of env_script: a script on this machine, sent to the nodes.
	EnvScriptLocal Path `json:"env_script_local,omitempty"`
	// Ranks in all; one process and one GPU each. In a file, `all` is ranks_per_node on every node.
	NumRanks int `json:"num_ranks" config:"required" validate:"min=1,max=65536"`
	// Ranks on each node. It must divide num_ranks.
	RanksPerNode int              `json:"ranks_per_node" config:"required" validate:"min=1,max=256"`
	Collectives  []CollectiveName `json:"collectives" config:"required" validate:"min=1"`
	DataType     DataType         `json:"datatype,omitempty"`
	// The operation of all_reduce, reduce_scatter and reduce.
	Op Op `json:"op,omitempty"`
	// The root rank of broadcast, reduce, gather and scatter.
	Root int `json:"root" validate:"min=0"`
	// Required, with end_size, unless sizes are listed.
	StartSize Size `json:"start_size"`
	EndSize   Size `json:"end_size"`
	// Each size is the one before times this.
	StepFactor int `json:"step_factor,omitempty" validate:"min=1,max=1048576"`
	// Instead of step_factor: each size is the one before plus this.
	StepBytes Size `json:"step_bytes,omitempty"`
	// Instead of a range: these sizes.
	Sizes []Size `json:"sizes,omitempty" validate:"min=1,max=4096"`
	// Before the other sizes, also measure a message of 0 bytes.
	EmptyMessage bool `json:"empty_message,omitempty"`
	// Untimed calls at each size before the measurements.
	Warmups int `json:"warmups" validate:"min=0,max=1000000"`
	// Timed calls for each size and placement.
	Iterations int `json:"iterations" validate:"min=1,max=10000000"`
	// How often each case goes through its sizes.
	Cycles int `json:"cycles,omitempty" validate:"min=1,max=100000"`
	// Instead of cycles: go through all cases again and again for this long.
	Duration Duration `json:"duration,omitempty"`
	// Capture the timed calls in a graph, and time this many launches of it.
	GraphLaunches int `json:"graph_launches,omitempty" validate:"min=0,max=1000000"`
	// Register the buffers with the library.
	Register Registration `json:"register,omitempty"`
	// Also time each call by itself, for percentiles.
	PerIteration bool `json:"per_iteration,omitempty"`
	// Run the collective in groups side by side: rail, node, or a rule such as "mod 8".
	Split Split `json:"split,omitempty"`
	// Whose time a row gives; by default, the mean over ranks.
	Average Average `json:"average,omitempty"`
	// Compare no output. The data is then recorded as not checked.
	SkipDataCheck bool `json:"skip_data_check,omitempty"`
	// Check this many more calls, each on fresh data, for each size and placement.
	ExtraChecks int `json:"extra_checks,omitempty" validate:"min=0,max=1000000"`
	// Compare the whole output of every timed call. The timed loop then pauses whenever the buffers are full.
	CheckEveryCall bool     `json:"check_every_call,omitempty"`
	Timeouts       Timeouts `json:"timeouts,omitzero"`
	TLS            TLS      `json:"tls,omitzero"`
}

// Average is a way to make one time of the ranks' times.
type Average string

// The averages, which are -a 0 to 3 of nccl-tests.
const (
	AverageRank0 Average = "rank0"
	AverageMean  Average = "mean"
	AverageMin   Average = "min"
	AverageMax   Average = "max"
)

// Choices lists the valid values.
func (Average) Choices() []string { return names(AverageRank0, AverageMean, AverageMin, AverageMax) }

// Registration is a way to register buffers with the library.
type Registration string

// The registrations, which are -R 0, 1 and 2 of nccl-tests.
const (
	RegisterNone      Registration = "none"
	RegisterLocal     Registration = "local"
	RegisterSymmetric Registration = "symmetric"
)

// Choices lists the valid values.
func (Registration) Choices() []string { return names(RegisterNone, RegisterLocal, RegisterSymmetric) }

// On reports whether buffers are registered.
func (r Registration) On() bool { return r != "" && r != RegisterNone }

// Timeouts bound every wait.
type Timeouts struct {
	// To log in to a node, and for each piece of the upload.
	Connect Duration `json:"connect"`
	// For the env script, for the ranks to start, and for the communicator to form.
	Init Duration `json:"init"`
	// For any rank to get a step further.
	Progress Duration `json:"progress"`
	// For a sign of life from a worker, a rank or the runner.
	Heartbeat Duration `json:"heartbeat"`
}

// TLS asks for encryption of the library's own sockets.
type TLS struct {
	// A file on this machine that holds the pre-shared key.
	KeyFile Path `json:"key_file,omitempty"`
	// Instead of key_file: make a fresh key for each run.
	Generate bool `json:"generate,omitempty"`
}

// Path is a file name, in which placeholders such as {user} are filled in.
type Path string

// Backend is what carries the collectives.
type Backend string

// The backends.
const (
	Auto Backend = "auto"
	RCCL Backend = "rccl"
	NCCL Backend = "nccl"
	Host Backend = "host"
)

// Choices lists the valid values.
func (Backend) Choices() []string { return names(Auto, RCCL, NCCL, Host) }

// Matrix multiplies the collectives into more cases.
type Matrix struct {
	Kind MatrixKind `json:"kind"`
	// For kind variants: named sets of variables.
	Cases []Variant `json:"cases,omitempty" validate:"dive"`
	// For kind cartesian: every combination of these values is a case.
	Dimensions Dimensions `json:"dimensions,omitempty"`
	// Cases that match every key of one of these are left out.
	Exclude []Selector `json:"exclude,omitempty"`
}

// MatrixKind says how a matrix is written.
type MatrixKind string

// The kinds of matrix.
const (
	Variants  MatrixKind = "variants"
	Cartesian MatrixKind = "cartesian"
)

// Choices lists the valid values.
func (MatrixKind) Choices() []string { return names(Variants, Cartesian) }

// Variant is a named set of variables, set after the env script.
type Variant struct {
	Name string `json:"name" config:"required" validate:"min=1,max=100"`
	Env  Env    `json:"env,omitempty" config:"nullable"`
}

// Dimension is a parameter that a matrix varies: "collective", "datatype",
// "op", "root", or "env." and a variable's name.
type Dimension string

// Variable returns the variable that an "env." dimension sets.
func (d Dimension) Variable() (Variable, bool) {
	name, ok := strings.CutPrefix(string(d), "env.")
	return Variable(name), ok
}

// Shown is a value of this dimension as it may be recorded.
func (d Dimension) Shown(value string) string {
	if name, ok := d.Variable(); ok && name.Secret() {
		return Redacted
	}
	return value
}

// Dimensions gives the values of each dimension.
type Dimensions map[Dimension][]string

// MarshalJSON implements [json.Marshaler], redacting secrets.
func (d Dimensions) MarshalJSON() ([]byte, error) {
	shown := make(map[Dimension][]string, len(d))
	for dimension, values := range d {
		for _, value := range values {
			shown[dimension] = append(shown[dimension], dimension.Shown(value))
		}
	}
	return json.Marshal(shown)
}

// Selector gives one value for each of some dimensions.
type Selector map[Dimension]string

// MarshalJSON implements [json.Marshaler], redacting secrets.
func (s Selector) MarshalJSON() ([]byte, error) {
	shown := make(map[Dimension]string, len(s))
	for dimension, value := range s {
		shown[dimension] = dimension.Shown(value)
	}
	return json.Marshal(shown)
}

// ValidationConfig says how the measurements are judged.
type ValidationConfig struct {
	Profile Profile `json:"profile" config:"required"`
	// The share by which a measurement may miss its limit, or dip.
	Tolerance  float64    `json:"tolerance" validate:"min=0,lt=1" unit:"share"`
	Placement  Placement  `json:"placement"`
	Thresholds Thresholds `json:"thresholds,omitempty" config:"nullable"`
	// Instead of thresholds: a YAML or JSON file of the same shape.
	ThresholdsFile Path `json:"thresholds_file,omitempty" config:"nullable"`
}

// Profile is a level of scrutiny; each includes the one before.
type Profile string

// The profiles.
const (
	ProfileNone       Profile = "none"
	ProfileSmoke      Profile = "smoke"
	ProfileThresholds Profile = "thresholds"
	ProfileStrict     Profile = "strict"
)

// Choices lists the valid values.
func (Profile) Choices() []string {
	return names(ProfileNone, ProfileSmoke, ProfileThresholds, ProfileStrict)
}

// Gated reports whether the profile applies thresholds.
func (p Profile) Gated() bool { return p == ProfileThresholds || p == ProfileStrict }

// Placement picks the rows that thresholds are applied to.
type Placement string

// The placements. PlacementAuto is out of place for sendrecv, alltoall and alltoallv,
// and in place for the rest.
const (
	PlacementAuto       Placement = "auto"
	PlacementInPlace    Placement = "in_place"
	PlacementOutOfPlace Placement = "out_of_place"
	PlacementBoth       Placement = "both"
)

// Choices lists the valid values.
func (Placement) Choices() []string {
	return names(PlacementAuto, PlacementInPlace, PlacementOutOfPlace, PlacementBoth)
}

// ChecksConfig tightens or relaxes the checks of the nodes' health.
type ChecksConfig struct {
	// Checks that fail when they cannot be made.
	Require []HealthCheck `json:"require,omitempty"`
	// Checks whose findings are recorded but never fail.
	Ignore []HealthCheck `json:"ignore,omitempty"`
	// Regular expressions for kernel-log lines that are no error at this site.
	IgnoreKernelLog []string `json:"ignore_kernel_log,omitempty"`
	// Further variables that must have the same value on every node.
	MustAgree []Variable `json:"must_agree,omitempty"`
	// The network that the library must use: rdma, socket, or its own name for one.
	Transport string `json:"transport,omitempty"`
	// Least rate of each RDMA port in use, in Gbit/s.
	RDMARateGbps float64 `json:"rdma_rate_gbps,omitempty" validate:"min=0"`
}

// ArtifactsConfig says what is written where.
type ArtifactsConfig struct {
	// Each run gets a directory in here. Relative to the working directory.
	OutputDir Path `json:"output_dir" config:"required"`
	// Where the nodes keep muster's binary.
	RemoteWorkDir Path `json:"remote_work_dir"`
	// Also write every rank's figures to raw/<case_id>.json.
	ExportRaw bool `json:"export_raw"`
	// Reports to write beside run.json.
	Reports []ReportFormat `json:"reports"`
}

// ReportFormat is a way to render a run.
type ReportFormat string

// The report formats.
const (
	HTML     ReportFormat = "html"
	JUnit    ReportFormat = "junit"
	Markdown ReportFormat = "markdown"
	CSV      ReportFormat = "csv"
)

// Choices lists the valid values.
func (ReportFormat) Choices() []string { return names(HTML, JUnit, Markdown, CSV) }
