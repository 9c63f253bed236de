package schemas

// This file has all that the documents share between the kinds of stage: their names, keys and results.

// StageKind says what a stage does.
type StageKind string

// The kinds of stage.
const (
	KindCollective StageKind = "collective"
	KindPreflight  StageKind = "preflight"
	KindAB         StageKind = "ab"
	KindDiagnose   StageKind = "diagnose"
	KindTransport  StageKind = "transport"
	KindAudit      StageKind = "audit"
	KindFabric     StageKind = "fabric"
	KindCommand    StageKind = "command"
	KindBurn       StageKind = "burn"
)

// Choices lists the valid values.
func (StageKind) Choices() []string {
	return names(
		KindCollective,
		KindPreflight,
		KindAB,
		KindDiagnose,
		KindTransport,
		KindAudit,
		KindFabric,
		KindCommand,
		KindBurn,
	)
}

// StageConfig is one entry of a config's stages. In run.json it has all that the
// stage takes from the top level, and every default, filled in.
type StageConfig struct {
	// Names the stage in results, and for --stage.
	Name string `json:"name" config:"required" validate:"min=1,max=64"`
	// What the stage does; collective by default.
	Kind StageKind `json:"kind,omitempty"`
	// Which nodes are tested together.
	Scope Scope `json:"scope,omitempty"`
	// For scope pair: how the pairs are chosen. By default, neighbours in the cluster's list.
	Pairs Pairing `json:"pairs,omitempty"`
	// What becomes of the later stages if this one does not pass; continue by default.
	OnFailure OnFailure `json:"on_failure,omitempty"`

	// These two override the top-level ones key by key.
	Run    RunConfig    `json:"run,omitzero"`
	Checks ChecksConfig `json:"checks,omitzero"`
	// These four replace the top-level ones.
	Matrix     Matrix           `json:"matrix,omitzero" config:"nullable"`
	Validation ValidationConfig `json:"validation,omitzero"`
	Diagnose   DiagnoseConfig   `json:"diagnose,omitzero"`
	Transport  TransportConfig  `json:"transport,omitzero"`

	// For kind audit: what each node must have, by the name of the fact.
	Expect Expectations `json:"expect,omitempty"`
	// For kind audit: allows `sudo -n` for the files that only root can read.
	Sudo bool `json:"sudo,omitempty"`

	// For kind fabric: the tests of the RDMA links, and their limits.
	Fabric FabricConfig `json:"fabric,omitzero"`

	// For kind command: what bash runs on each node after the env script. Exit code 0 passes.
	Command ShellCommand `json:"command,omitempty" validate:"max=65536"`
	// For kind command: how long it may take; one hour by default.
	Timeout Duration `json:"timeout,omitempty"`

	// For kind burn: how long every GPU computes and compares products; 5m by default.
	Duration Duration `json:"duration,omitempty"`
	// For kind burn: its tests, their methods and their limits.
	Burn BurnConfig `json:"burn,omitzero"`
}

// UnitResults has a field for each kind of stage that records more of a unit than its checks and cases.
type UnitResults struct {
	Audit   *Audit         `json:"audit,omitempty"`
	Fabric  *FabricResult  `json:"fabric,omitempty"`
	Command *CommandResult `json:"command,omitempty"`
	Burn    *Burn          `json:"burn,omitempty"`
}
