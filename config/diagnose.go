package config

import (
	"cmp"
	"errors"

	"muster/schemas"
)

const diagnosePath = "rccl.diagnose"

// checkDiagnose refuses settings that would never take effect.
func checkDiagnose(d *document, setup *Setup) {
	settings, run := setup.Config.Diagnose, setup.Config.Run
	given := func(key string) bool { return d.has(child(diagnosePath, key)) && d.sound(child(diagnosePath, key)) }
	if given("slow_by") && settings.SlowBy == 0 {
		d.failf(diagnosePath+".slow_by", "is 0, which would call half of any fleet slow; use a share such as 0.05")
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
			d.failf(path, "with one rank a node only pairs are tested, so this would never be evaluated; use `pair`")
		case key != "node" && run.NumRanks == run.RanksPerNode:
			d.failf(path, "one node makes no pair, so this would never be evaluated; use `node`")
		}
	}
	if settings.OnFailedGate && d.sound(validationPath) && !gatesBandwidth(setup.Config.Validation.Thresholds) {
		d.failf(diagnosePath+".on_failed_gate", "no threshold has a `bus_bw`, so no bandwidth gate can fail; add one, or remove this")
	}
}

func gatesBandwidth(thresholds schemas.Thresholds) bool {
	for _, limits := range thresholds {
		if len(limits.BusBW) > 0 {
			return true
		}
	}
	return false
}

// DiagnoseSettings gives the config's with their defaults, or says why there is nothing to diagnose.
func (s *Setup) DiagnoseSettings() (schemas.DiagnoseConfig, error) {
	settings, run := s.Config.Diagnose, s.Config.Run
	if run.NumRanks == 1 {
		return settings, errors.New("one rank has nobody to talk to, so there is nothing to diagnose; raise num_ranks")
	}
	settings.Mode, settings.SlowBy = cmp.Or(settings.Mode, schemas.DiagnoseQuick), cmp.Or(settings.SlowBy, 0.08)

	// A ring's bus bandwidth hardly depends on its length, so what the whole must reach, its parts must too.
	sizes := s.Cases[0].Resolved.RequestedSizes()
	threshold := s.Config.Validation.Thresholds.For(schemas.AllReduce).BusBW[sizes[len(sizes)-1]]
	switch limits, oneNode := &settings.Limits, run.NumRanks == run.RanksPerNode; {
	case run.Split == schemas.SplitNode || run.Split == "" && oneNode:
		limits.Node = cmp.Or(limits.Node, threshold)
	case run.Split == "" || run.Split == schemas.SplitRail && run.RanksPerNode == 1:
		limits.Pair = cmp.Or(limits.Pair, threshold)
	case run.Split == schemas.SplitRail:
		limits.Rail = cmp.Or(limits.Rail, threshold)
	}
	return settings, nil
}
