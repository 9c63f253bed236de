package schemas

// ABConfig gives the two sides of `muster ab`. Other commands pass over it.
type ABConfig struct {
	// How often each side goes through the cases, in place of cycles or duration.
	Repeats   int        `json:"repeats,omitempty" validate:"min=1,max=200"`
	Baseline  SideConfig `json:"baseline,omitzero" config:"nullable"`
	Candidate SideConfig `json:"candidate,omitzero" config:"nullable"`
	// Build the sides from a pull request's commits.
	Git GitConfig `json:"git,omitzero"`
	// The baseline's commit, in place of the merge-base.
	BaselineSHA string `json:"baseline_sha,omitempty"`
	// Refuse to start unless the baseline is pinned to a commit.
	RequireBaselineSHA bool        `json:"require_baseline_sha,omitempty"`
	Sensitivity        Sensitivity `json:"sensitivity,omitzero"`
}

// SideConfig is what sets one side apart.
type SideConfig struct {
	// A script on the nodes, in place of the run's.
	EnvScript Path `json:"env_script,omitempty"`
	// Instead of env_script: a script on this machine, sent to the nodes.
	EnvScriptLocal Path `json:"env_script_local,omitempty"`
	// Variables that win over the script. {build} stands for the side's work tree.
	Env Env `json:"env,omitempty" config:"nullable"`
}

// GitConfig says where the sides' sources are, and how they are built.
type GitConfig struct {
	// A git repository on this machine.
	Repository Path `json:"repository,omitempty"`
	// The branch that the change is for. The baseline is where head left it.
	Base string `json:"base,omitempty"`
	// The candidate.
	Head string `json:"head,omitempty"`
	// A bash command, run at the top of each side's work tree.
	Build string `json:"build,omitempty"`
	// The collective library that the build makes, from the top of the work tree.
	Library string `json:"library,omitempty"`
	// Where the work trees are kept. The nodes must see it under the same name.
	CacheDir Path `json:"cache_dir,omitempty"`
	// For one side's checkout and build.
	Timeout Duration `json:"timeout,omitempty"`
}

// BuildPlaceholder stands for a side's work tree in its variables.
const BuildPlaceholder = "{build}"
