package schemas

import "slices"

// Thresholds gives each collective's limits.
type Thresholds map[CollectiveName]Limits

// Limits are keyed by requested size.
type Limits struct {
	// Least bus bandwidth, in GB/s.
	BusBW map[Size]float64 `json:"bus_bw,omitempty"`
	// Greatest time for one call, in microseconds.
	LatencyUS map[Size]float64 `json:"latency_us,omitempty"`
	// Limits for some of the collective's cases, which are held to these instead of the above.
	Cases []CaseLimits `json:"cases,omitempty"`
}

// CaseLimits are the limits of those cases that match all its other keys.
type CaseLimits struct {
	// The name of a stage.
	Stage string `json:"stage,omitempty"`
	// The number of ranks in the unit that runs the case, before any split.
	Ranks    int      `json:"ranks,omitempty"`
	DataType DataType `json:"datatype,omitempty"`
	Op       Op       `json:"op,omitempty"`
	Root     *int     `json:"root,omitempty"`
	// Variables that the matrix sets. An empty value matches a case that does not set the variable.
	Env Env `json:"env,omitempty"`
	// Least bus bandwidth, in GB/s.
	BusBW map[Size]float64 `json:"bus_bw,omitempty"`
	// Greatest time for one call, in microseconds.
	LatencyUS map[Size]float64 `json:"latency_us,omitempty"`
}

// A LimitedCase is all that decides which limits a case is held to.
type LimitedCase struct {
	Resolved
	// Stage may be empty for thresholds that [Thresholds.Narrow] has returned.
	Stage string
	// Ranks are those of the case's unit.
	Ranks int
}

// Matches reports whether the limits are meant for a case of their collective.
func (l CaseLimits) Matches(c LimitedCase) bool {
	for name, value := range l.Env {
		if c.Env[name] != value {
			return false
		}
	}
	return (l.Stage == "" || l.Stage == c.Stage) &&
		(l.Ranks == 0 || l.Ranks == c.Ranks) &&
		(l.DataType == "" || l.DataType == c.DataType) &&
		(l.Op == "" || l.Op == c.Op) &&
		(l.Root == nil || c.Root != nil && *l.Root == *c.Root)
}

// MatchesAll reports whether the entry has no key but its limits.
func (l CaseLimits) MatchesAll() bool {
	return l.Stage == "" && l.Ranks == 0 && l.DataType == "" && l.Op == "" && l.Root == nil && len(l.Env) == 0
}

// Count is the number of limits, without those under cases.
func (l Limits) Count() int { return len(l.BusBW) + len(l.LatencyUS) }

// For returns all limits of a collective, however its name is spelt. [Thresholds.Pick] gives those of one case.
func (t Thresholds) For(c Collective) Limits {
	if limits, ok := t[CollectiveName(c)]; ok {
		return limits
	}
	return t[CollectiveName(c)+perfSuffix]
}

// OwnLimits is what [Thresholds.Pick] returns as the entry if none matches.
const OwnLimits = -1

// Pick returns the limits that a case is held to, and the index of the entry of cases that they come from.
func (t Thresholds) Pick(c LimitedCase) (limits Limits, entry int) {
	all := t.For(c.Collective.Collective())
	for i, candidate := range all.Cases {
		if candidate.Matches(c) {
			return Limits{BusBW: candidate.BusBW, LatencyUS: candidate.LatencyUS}, i
		}
	}
	return Limits{BusBW: all.BusBW, LatencyUS: all.LatencyUS}, OwnLimits
}

// OnlyForOtherRanks reports whether a case has no limit, but would have one in a unit of another size.
func (t Thresholds) OnlyForOtherRanks(c LimitedCase) bool {
	if picked, _ := t.Pick(c); picked.Count() > 0 {
		return false
	}
	return slices.ContainsFunc(t.For(c.Collective.Collective()).Cases, func(entry CaseLimits) bool {
		entry.Ranks = 0
		return entry.Matches(c)
	})
}

// Narrow returns the limits that the cases of one stage are held to, without the stage's name. A stage
// runs with these and records them, so a change to another stage's limits leaves its results valid.
func (t Thresholds) Narrow(cases []LimitedCase) Thresholds {
	type place struct {
		collective Collective
		entry      int
	}
	picked := map[place]bool{}
	for _, c := range cases {
		_, entry := t.Pick(c)
		picked[place{c.Collective.Collective(), entry}] = true
	}
	narrowed := Thresholds{}
	for name, all := range t {
		var kept Limits
		if picked[place{name.Collective(), OwnLimits}] {
			kept = Limits{BusBW: all.BusBW, LatencyUS: all.LatencyUS}
		}
		for i, entry := range all.Cases {
			entry.Stage = ""
			switch {
			case !picked[place{name.Collective(), i}]:
			case entry.MatchesAll():
				kept.BusBW = entry.BusBW
				kept.LatencyUS = entry.LatencyUS
			default:
				kept.Cases = append(kept.Cases, entry)
			}
		}
		if kept.Count()+len(kept.Cases) > 0 {
			narrowed[name] = kept
		}
	}
	return narrowed
}

// TopologyOf gives the topology of the unit that ran one of the stage's cases.
func (v StageView) TopologyOf(c Case) Topology {
	perNode := v.Topology.RanksPerNode
	if len(c.Nodes) == 0 || perNode == 0 {
		return v.Topology
	}
	return Topology{NumRanks: len(c.Nodes) * perNode, RanksPerNode: perNode, RequiredNodes: len(c.Nodes)}
}

// Limited describes one of the stage's cases for [Thresholds.Pick].
func (v StageView) Limited(c Case) LimitedCase {
	return LimitedCase{Resolved: c.Resolved, Stage: v.Name, Ranks: v.TopologyOf(c).NumRanks}
}
