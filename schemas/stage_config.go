package schemas

// Scope says which nodes a stage tests together.
type Scope string

// The scopes.
const (
	ScopeCluster Scope = "cluster"
	ScopeNode    Scope = "node"
	ScopePair    Scope = "pair"
	ScopeRack    Scope = "rack"
)

// Choices lists the valid values.
func (Scope) Choices() []string { return names(ScopeCluster, ScopeNode, ScopePair, ScopeRack) }

// Pairing says how a stage of scope pair chooses its pairs.
type Pairing string

// The pairings.
const (
	PairsWithinRacks Pairing = "within_racks"
	PairsAcrossRacks Pairing = "across_racks"
)

// Choices lists the valid values.
func (Pairing) Choices() []string { return names(PairsWithinRacks, PairsAcrossRacks) }

// OnFailure says how a run goes on after a stage that did not pass.
type OnFailure string

// The ways to go on.
const (
	// OnFailureContinue runs the later stages on the same nodes.
	OnFailureContinue OnFailure = "continue"
	// OnFailureStop skips the later stages.
	OnFailureStop OnFailure = "stop"
	// OnFailureExclude runs the later stages without the nodes that failed, and with spares in their place.
	OnFailureExclude OnFailure = "exclude"
)

// Choices lists the valid values.
func (OnFailure) Choices() []string { return names(OnFailureContinue, OnFailureStop, OnFailureExclude) }

// AcceptanceConfig says, for the report, what is being accepted and by whom.
type AcceptanceConfig struct {
	Title    string `json:"title,omitempty" validate:"max=200"`
	Customer string `json:"customer,omitempty" validate:"max=200"`
	Site     string `json:"site,omitempty" validate:"max=200"`
	Contract string `json:"contract,omitempty" validate:"max=200"`
	Engineer string `json:"engineer,omitempty" validate:"max=200"`
}

// StageNamed returns the config's entry for a stage. A config without stages has none.
func (c Config) StageNamed(name string) (StageConfig, bool) {
	for _, stage := range c.Stages {
		if stage.Name == name {
			return stage, true
		}
	}
	return StageConfig{}, false
}

// ForStage returns the config as one of its stages ran it: with that stage's
// sections in place of the top-level ones, and no other stage.
func (c Config) ForStage(name string) Config {
	stage, ok := c.StageNamed(name)
	if !ok {
		return c
	}
	c.Stages = []StageConfig{stage}
	c.Run = stage.Run
	c.Checks = stage.Checks
	c.Matrix = stage.Matrix
	c.Validation = stage.Validation
	c.Diagnose = stage.Diagnose
	c.Transport = stage.Transport
	return c
}
