package config

import (
	"slices"

	"muster/schemas"
)

// LoadThresholds is [LoadStageThresholds] for the cases of a run without stages.
func LoadThresholds(path string, cases []schemas.Case) (schemas.Thresholds, error) {
	view := schemas.StageView{Cases: cases}
	view.Name = string(schemas.KindCollective)
	return LoadStageThresholds(path, []schemas.StageView{view})
}

// LoadStageThresholds reads a thresholds file for stages of an archived run. As
// in a config, it refuses a limit that none of their cases would be held to.
func LoadStageThresholds(path string, stages []schemas.StageView) (schemas.Thresholds, error) {
	d := readDocument(path)
	source := limitSource{document: d, thresholds: d.decodeThresholds(defaultPlaceholders())}
	source.checkForm()
	uses := newLimitUses()
	for _, view := range stages {
		// Where nodes were excluded, a unit may have a size that the file could not foresee. Its gate will say so.
		source.guessedRanks = view.Topology.NumRanks < view.Config.Run.NumRanks || len(view.Spares) > 0
		var cases []schemas.LimitedCase
		for _, c := range view.Cases {
			cases = append(cases, view.Limited(c))
		}
		for _, use := range source.assign(cases, uses) {
			measured := measuredSizes(view, use.cases[0].Collective.Collective())
			if len(measured) == 0 {
				continue
			}
			source.eachLimit(use.path, use.limits, func(at string, size schemas.Size, _ float64) {
				source.checkMeasured(at, size, measured, view.Name)
			})
		}
	}
	uses.reportUnused(d)
	return source.thresholds, report([]*document{d})
}

// measuredSizes lists, ascending, the sizes that a stage has measured of a collective.
// It is empty if a case may have been cut short of a size, which that case's gate will say.
func measuredSizes(view schemas.StageView, collective schemas.Collective) []schemas.Size {
	var measured []schemas.Size
	for _, c := range view.Cases {
		if c.Resolved.Collective.Collective() != collective {
			continue
		}
		if c.Status != schemas.CasePassed && !c.FailedOnlyGates() {
			return nil
		}
		for _, row := range c.Metrics.Rows {
			if row.Size > 0 {
				measured = append(measured, row.RequestedSize)
			}
		}
	}
	slices.Sort(measured)
	return slices.Compact(measured)
}
