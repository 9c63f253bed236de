package schemas

// Side is one of the two things that are compared.
type Side string

// The sides.
const (
	Baseline  Side = "baseline"
	Candidate Side = "candidate"
)

// Choices lists the valid values.
func (Side) Choices() []string { return names(Baseline, Candidate) }

// Comparison holds a candidate's times against a baseline's.
type Comparison struct {
	// failed with any regression; else inconclusive if there are reasons; else passed.
	Status RunStatus `json:"status"`
	// What keeps the comparison from being green, regressions apart.
	Reasons []string `json:"reasons,omitempty"`
	// What a reader should know, though it changes no verdict.
	Warnings    []string        `json:"warnings,omitempty"`
	Baseline    ComparedSide    `json:"baseline"`
	Candidate   ComparedSide    `json:"candidate"`
	Sensitivity Sensitivity     `json:"sensitivity"`
	Groups      []ComparedGroup `json:"groups"`
	// What was swapped or upgraded, if both sides have audited their nodes.
	Audits *AuditComparison `json:"audits,omitempty"`
}

// Total is all the groups as one.
func (c *Comparison) Total() (all ComparedGroup) {
	for _, group := range c.Groups {
		all.Keys = append(all.Keys, group.Keys...)
		all.Regressions += group.Regressions
		all.Improvements += group.Improvements
		all.Inconclusive += group.Inconclusive
	}
	return all
}

// ComparedSide says what one side was.
type ComparedSide struct {
	// The ids of the runs that its samples come from.
	Runs     []string `json:"runs"`
	Topology Topology `json:"topology"`
	// The libraries that its ranks loaded; more than one is worth a look.
	Libraries []Library `json:"libraries,omitempty"`
	// The net plugins that those would find.
	NetPlugins []Library `json:"net_plugins,omitempty"`
	// The commit that it was built from, if `muster ab` pinned one.
	Commit    string `json:"commit,omitempty"`
	EnvScript string `json:"env_script,omitempty"`
	// The variables that bear on the result, as most nodes had them.
	Vars Env `json:"vars,omitempty"`
}

// Sensitivity says which differences count. Small sizes are noisier, and have their own.
type Sensitivity struct {
	// The largest size that counts as small.
	SmallUpTo Size   `json:"small_up_to"`
	Small     Effect `json:"small"`
	Large     Effect `json:"large"`
}

// DefaultSensitivity suits noise of about 1% at large sizes and 10% at small ones.
func DefaultSensitivity() Sensitivity {
	return Sensitivity{SmallUpTo: 1 << 20, Small: Effect{Flag: 0.10, RuleOut: 0.30}, Large: Effect{Flag: 0.03, RuleOut: 0.05}}
}

// Effect gives two changes of time, as shares of the baseline's.
type Effect struct {
	// A significant change of at least this is a regression or an improvement.
	Flag float64 `json:"flag" validate:"min=0,lt=10" unit:"share"`
	// A key is unchanged only if a slowdown of this much is ruled out.
	RuleOut float64 `json:"rule_out" validate:"min=0,lt=10" unit:"share"`
}

// ComparedGroup is the keys of one case: one collective, type and set of variables.
type ComparedGroup struct {
	// The case's key.
	Name         string `json:"name"`
	Regressions  int    `json:"regressions"`
	Improvements int    `json:"improvements"`
	// Keys that one side lacks are counted here too.
	Inconclusive int           `json:"inconclusive"`
	Keys         []ComparedKey `json:"keys"`
}

// ComparedKey is one size and placement of a group.
type ComparedKey struct {
	RequestedSize Size       `json:"requested_size"`
	InPlace       int        `json:"in_place"`
	Verdict       KeyVerdict `json:"verdict"`
	// Why it is inconclusive.
	Reason    string  `json:"reason,omitempty"`
	Baseline  Samples `json:"baseline"`
	Candidate Samples `json:"candidate"`
	// How much longer the candidate takes, as a share of the baseline's time. Absent if a side has no sample.
	Change *float64 `json:"change,omitempty"`
	// The change's 90% confidence interval, and the rank test's one-sided p-value. Absent with too few samples.
	Low  *float64 `json:"low,omitempty"`
	High *float64 `json:"high,omitempty"`
	P    *float64 `json:"p,omitempty"`
}

// Samples sums up one side's times for a key.
type Samples struct {
	Count    int     `json:"count"`
	MedianUS float64 `json:"median_us,omitempty"`
}

// KeyVerdict is what a comparison says of one key.
type KeyVerdict string

// The verdicts on a key.
const (
	Regression   KeyVerdict = "regression"
	Improvement  KeyVerdict = "improvement"
	Unchanged    KeyVerdict = "unchanged"
	Inconclusive KeyVerdict = "inconclusive"
)

// Choices lists the valid values.
func (KeyVerdict) Choices() []string { return names(Regression, Improvement, Unchanged, Inconclusive) }
