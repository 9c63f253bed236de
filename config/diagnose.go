package config

import (
	"cmp"
	"errors"
	"slices"

	"muster/schemas"
)

const diagnosePath = "rccl.diagnose"

func init() {
	kinds[schemas.KindDiagnose] = stageKind{
		timesCollectives: true, sections: []string{"matrix", "validation", "diagnose"}, resolve: resolveDiagnose,
	}
}

// checkDiagnose refuses settings that would never take effect.
func checkDiagnose(d *document, setup *Setup, entry schemas.StageConfig) {
	settings, run := setup.Config.Diagnose, setup.Config.Run
	given := func(key string) bool { return d.has(child(diagnosePath, key)) && d.sound(child(diagnosePath, key)) }
	if given("slow_by") && settings.SlowBy == 0 {
		d.failf(diagnosePath+".slow_by", "is 0, so half of all nodes would count as slow; use a share such as 5%%")
	}
	if !d.sound(numRanksPath, ranksPerNodePath) {
		return
	}
	for key, limit := range map[string]float64{"node": settings.Limits.Node, "pair": settings.Limits.Pair, "rail": settings.Limits.Rail} {
		switch path := diagnosePath + ".limits." + key; {
		case !given("limits." + key):
		case limit <= 0:
			d.failf(path, "is %v, but a limit must be more than 0; correct it or remove it", limit)
		case key != "pair" && run.RanksPerNode == 1:
			d.failf(path, "with one rank per node only pairs are tested, so this would never be evaluated; use `pair`")
		case key != "node" && run.NumRanks == run.RanksPerNode:
			d.failf(path, "one node makes no pair, so this would never be evaluated; use `node`")
		}
	}
	gated := gatesBandwidth(setup.Config.Validation.Thresholds)
	switch path := diagnosePath + ".on_failed_gate"; {
	case !settings.OnFailedGate || !d.sound(validationPath) || gated && entry.Scope == schemas.ScopeCluster:
	case d.inherited["diagnose"]:
		setup.Config.Diagnose.OnFailedGate = false // The top-level setting is meant for other stages.
	case !gated:
		d.failf(path, "no threshold has a `bus_bw`, so no bandwidth gate can fail; add one, or remove this")
	default:
		d.failf(path, "a diagnosis needs all nodes, and this stage has scope %s; remove this", entry.Scope)
	}
}

func gatesBandwidth(thresholds schemas.Thresholds) bool {
	for _, limits := range thresholds {
		if len(limits.BusBW) > 0 || slices.ContainsFunc(limits.Cases, func(c schemas.CaseLimits) bool { return len(c.BusBW) > 0 }) {
			return true
		}
	}
	return false
}

// DiagnoseSettings gives the config's with their defaults, or says why there is nothing to diagnose.
func (s *Setup) DiagnoseSettings() (schemas.DiagnoseConfig, error) {
	stage := Stage{Config: s.Config}
	err := resolveDiagnose(&stage, Flags{})
	return stage.Config.Diagnose, err
}

func resolveDiagnoseOnFailedGate(stage *Stage, flags Flags) error {
	if !stage.Config.Diagnose.OnFailedGate || stage.Config.Run.NumRanks == 1 {
		return nil
	}
	return resolveDiagnose(stage, flags)
}

func resolveDiagnose(stage *Stage, flags Flags) error {
	settings := &stage.Config.Diagnose
	run := stage.Config.Run
	if run.NumRanks == 1 {
		return errors.New("a single rank exchanges no data, so there is nothing to diagnose; raise num_ranks")
	}
	settings.Mode = cmp.Or(settings.Mode, schemas.DiagnoseQuick)
	if flags.Exhaustive {
		settings.Mode = schemas.DiagnoseExhaustive
	}
	settings.SlowBy = cmp.Or(settings.SlowBy, 0.08)

	// Limits that differ by case are chosen only when the diagnosis knows which case it looks into.
	if len(stage.Config.Validation.Thresholds.For(schemas.AllReduce).Cases) == 0 {
		*stage = stage.WithDiagnosisLimits(run.Method())
	}
	return nil
}

// WithDiagnosisLimits returns the stage with all_reduce's threshold in place of a limit
// that the diagnosis was not given. like has the data type and variables of its tests.
func (s Stage) WithDiagnosisLimits(like schemas.Resolved) Stage {
	run := s.Config.Run
	like.Collective = schemas.CollectiveName(schemas.AllReduce)
	like.Op = schemas.Sum
	like.Root = nil
	picked, _ := s.Config.Validation.Thresholds.Pick(schemas.LimitedCase{Resolved: like, Ranks: run.NumRanks})

	// A ring's bus bandwidth hardly depends on its length, so its parts must reach what the whole must reach.
	threshold := picked.BusBW[run.LargestSize()]
	limits := &s.Config.Diagnose.Limits
	given := *limits
	switch {
	case run.Split == schemas.SplitNode || run.Split == "" && run.NumRanks == run.RanksPerNode:
		limits.Node = cmp.Or(limits.Node, threshold)
	case run.Split == "" || run.Split == schemas.SplitRail && run.RanksPerNode == 1:
		limits.Pair = cmp.Or(limits.Pair, threshold)
	case run.Split == schemas.SplitRail:
		limits.Rail = cmp.Or(limits.Rail, threshold)
	}
	s.ThresholdIsLimit = s.ThresholdIsLimit || *limits != given
	return s
}
