package schemas

// DiagnoseConfig says how a slow part is searched for.
type DiagnoseConfig struct {
	// Have `muster run` start the diagnosis when a bandwidth gate fails.
	OnFailedGate bool `json:"on_failed_gate,omitempty"`
	// quick, the default, gives each node three partners; exhaustive tests every pair.
	Mode DiagnosisMode `json:"mode,omitempty"`
	// The share by which a part must lag the fleet to be slow; 0.08 by default.
	SlowBy float64 `json:"slow_by,omitempty" validate:"min=0,lt=1" unit:"share"`
	// Least bus bandwidths in GB/s. Where one is absent, all_reduce's threshold at the largest size may stand in.
	Limits DiagnoseLimits `json:"limits,omitzero"`
}

// DiagnoseLimits has a least bus bandwidth for each kind of test.
type DiagnoseLimits struct {
	Node float64 `json:"node,omitempty"`
	Pair float64 `json:"pair,omitempty"`
	Rail float64 `json:"rail,omitempty"`
}

// DiagnosisMode says which pairs of nodes are tested.
type DiagnosisMode string

// The modes of a diagnosis.
const (
	DiagnoseQuick      DiagnosisMode = "quick"
	DiagnoseExhaustive DiagnosisMode = "exhaustive"
)

// Choices lists the valid values.
func (DiagnosisMode) Choices() []string { return names(DiagnoseQuick, DiagnoseExhaustive) }

// Diagnosis is what the search for a slow part found. Every figure in it is the
// bus bandwidth of an all_reduce in GB/s, and is absent if it was not measured.
type Diagnosis struct {
	Outcome  DiagnosisOutcome `json:"outcome"`
	Suspects []Suspect        `json:"suspects"`
	// What to give --exclude to run without the suspects, with the nodes that this run left out.
	Exclude []string `json:"exclude,omitempty"`
	// The limits that were missed, and how.
	MissedLimits []string `json:"missed_limits,omitempty"`
	// What the data could not decide.
	Doubts []string `json:"doubts,omitempty"`
	// What a reader should know, though it changes no verdict.
	Notes []string `json:"notes,omitempty"`
	// The faults that this search could not have found.
	NotCovered []string `json:"not_covered,omitempty"`

	Mode DiagnosisMode `json:"mode"`
	// The id of the case whose failed gate started the diagnosis.
	StartedBy string `json:"started_by,omitempty"`
	Size      Size   `json:"size"`
	// The variables that pairs ran with, on top of the env script's.
	Env   Env           `json:"env,omitempty"`
	Fleet []FleetFigure `json:"fleet,omitempty"`
	// The kernel's log, the RDMA counters and the transport, over all rounds.
	Checks []Check `json:"checks,omitempty"`
	// In the order of cluster.nodes.
	Nodes  []NodeFigures    `json:"nodes"`
	Racks  []RackFigures    `json:"racks,omitempty"`
	Rounds []DiagnosisRound `json:"rounds"`
}

// DiagnosisOutcome sums up a diagnosis.
type DiagnosisOutcome string

// The outcomes of a diagnosis. The first that applies is given.
const (
	DiagnosisSuspects     DiagnosisOutcome = "suspects"
	DiagnosisBelowLimit   DiagnosisOutcome = "below_limit"
	DiagnosisInconclusive DiagnosisOutcome = "inconclusive"
	DiagnosisHealthy      DiagnosisOutcome = "healthy"
)

// Choices lists the valid values.
func (DiagnosisOutcome) Choices() []string {
	return names(DiagnosisSuspects, DiagnosisBelowLimit, DiagnosisInconclusive, DiagnosisHealthy)
}

// Suspect is a part that is slow or broken.
type Suspect struct {
	Kind SuspectKind `json:"kind"`
	// One node; for a link its two ends, or the nodes of its rack.
	Nodes []string `json:"nodes"`
	// For the link between a rack and all others.
	Rack string `json:"rack,omitempty"`
	// The local rank: of a rail, of a link that is slow on one rail only, or of a rank that broke.
	Rail *int `json:"rail,omitempty"`
	// That rank's GPU, and the RDMA ports nearest to it on the PCI bus.
	GPU  *GPU  `json:"gpu,omitempty"`
	NICs []NIC `json:"nics,omitempty"`
	// For a slow part: its median figure, and the fleet's in the same test.
	BusBW      float64 `json:"bus_bw,omitempty"`
	FleetBusBW float64 `json:"fleet_bus_bw,omitempty"`
	// For a broken part: its first failure. Ranks count within that test.
	Failure *Failure `json:"failure,omitempty"`
	// A sentence for each finding.
	Evidence []string `json:"evidence"`
}

// SuspectKind says what sort of part a suspect is.
type SuspectKind string

// The kinds of suspect.
const (
	SuspectNode SuspectKind = "node"
	SuspectRail SuspectKind = "rail"
	SuspectLink SuspectKind = "link"
)

// Choices lists the valid values.
func (SuspectKind) Choices() []string { return names(SuspectNode, SuspectRail, SuspectLink) }

// TestKind says which ranks a test of a diagnosis is among.
type TestKind string

// The kinds of test: a node's own ranks, all ranks of two nodes, and one local rank of two nodes.
const (
	TestNode TestKind = "node"
	TestPair TestKind = "pair"
	TestRail TestKind = "rail"
)

// Choices lists the valid values.
func (TestKind) Choices() []string { return names(TestNode, TestPair, TestRail) }

// FleetFigure is what the healthy part of the fleet reaches in one kind of test.
type FleetFigure struct {
	Test TestKind `json:"test"`
	Rail *int     `json:"rail,omitempty"`
	// Pairs across racks are held to a figure of their own.
	AcrossRacks bool    `json:"across_racks,omitempty"`
	BusBW       float64 `json:"bus_bw"`
	// The standard deviation of healthy tests, within a test or between its repeats, as a fraction of the figure.
	Noise float64 `json:"noise"`
	// A test under this figure counts as slow.
	SlowBelow float64 `json:"slow_below"`
	// The limit, before validation.tolerance.
	Limit float64 `json:"limit,omitempty"`
}

// NodeFigures is one node's row of a heat map.
type NodeFigures struct {
	Name string `json:"name"`
	// The median of its tests alone.
	Alone float64 `json:"alone,omitempty"`
	// Its best figure on each rail, since a partner can only slow it down.
	Rails []float64 `json:"rails,omitempty"`
	// The later nodes that it was paired with, as ascending indexes into this list.
	Peers []int `json:"peers,omitempty"`
	// Goes with peers: the median of the pair's tests, or 0 if one of them broke.
	PeerBusBW []float64 `json:"peer_bus_bw,omitempty"`
}

// RackFigures has the medians of a rack's pairs.
type RackFigures struct {
	Name   string  `json:"name"`
	Within float64 `json:"within,omitempty"`
	Across float64 `json:"across,omitempty"`
}

// DiagnosisRound is tests that ran at the same time, each on nodes of its own.
type DiagnosisRound struct {
	Purpose RoundPurpose    `json:"purpose"`
	Tests   []DiagnosisTest `json:"tests"`
	// Tests that are not listed, to bound the file: beyond 10,000 the good ones, and beyond 20,000 the slow ones too. `nodes` has their figures.
	Omitted int `json:"omitted,omitempty"`
}

// RoundPurpose says why a round was run.
type RoundPurpose string

// The purposes of a round: each node alone, pairs that cover the fleet, and second looks at what was slow or broke.
const (
	RoundAlone   RoundPurpose = "alone"
	RoundPairs   RoundPurpose = "pairs"
	RoundConfirm RoundPurpose = "confirm"
)

// Choices lists the valid values.
func (RoundPurpose) Choices() []string { return names(RoundAlone, RoundPairs, RoundConfirm) }

// DiagnosisTest is one node or one pair in one round.
type DiagnosisTest struct {
	Nodes []string `json:"nodes"`
	BusBW float64  `json:"bus_bw,omitempty"`
	// For a pair of nodes with several ranks: each rail's own figure.
	Rails []float64 `json:"rails,omitempty"`
	// Whether any of the figures counts as slow.
	Slow  bool   `json:"slow,omitempty"`
	Error string `json:"error,omitempty"`
}

// Exclusion records the nodes that a run left out.
type Exclusion struct {
	Nodes []string `json:"nodes"`
	// The nodes from further down the cluster file that took their places.
	Spares []string `json:"spares,omitempty"`
	// Present if the run shrank: what the config asked for. `topology` and `config` have what ran.
	ShrunkFrom *Topology `json:"shrunk_from,omitempty"`
}
