package verdict

import (
	"maps"
	"slices"

	"muster/schemas"
)

// Rejudge returns a copy of a run with the gates of another validation. Only
// the gates change: what failed for another reason, or was never finished, stays so.
func Rejudge(run *schemas.Run, validation schemas.ValidationConfig) *schemas.Run {
	judged := *run
	judged.Config.Validation, judged.Cases = validation, slices.Clone(run.Cases)
	original := run.Summary.OverallStatus
	finished := (original == schemas.RunPassed || original == schemas.RunFailed) && run.Error == ""
	undecided := false
	for i := range judged.Cases {
		c := &judged.Cases[i]
		gates := Criteria{c.Resolved, run.Topology, validation}.archivedGates(*c)
		undecided = undecided || slices.ContainsFunc(gates, func(gate schemas.Check) bool { return gate.Status == schemas.NotChecked })
		regate(c, gates, finished)
	}

	judged.Summary = judged.Recount()
	switch counts := judged.Summary; {
	case counts.CasesFailed > 0, original == schemas.RunFailed && run.Error != "", run.Cleanup != nil && run.Cleanup.Status != schemas.Passed,
		run.Comparison != nil && run.Comparison.Status == schemas.RunFailed:
		judged.Summary.OverallStatus = schemas.RunFailed
	case !finished || undecided || counts.CasesSkipped > 0 || counts.CasesPassed == 0,
		run.Comparison != nil && run.Comparison.Status != schemas.RunPassed:
		judged.Summary.OverallStatus = schemas.RunInconclusive
	default:
		judged.Summary.OverallStatus = schemas.RunPassed
	}
	return &judged
}

// regate replaces a case's gates. In a run that was cut short, a case that had
// missed a gate may never have had its last cycle.
func regate(c *schemas.Case, gates []schemas.Check, finished bool) {
	onlyGates := c.FailedOnlyGates()
	c.Checks = append(slices.DeleteFunc(slices.Clone(c.Checks), func(check schemas.Check) bool { return check.Name.Gate() }), gates...)
	c.Validation = Validation(c.Checks)
	switch problems := Problems(c.Checks); {
	case c.Failure != nil:
	case problems != "":
		c.Status, c.Error = schemas.CaseFailed, problems
	case onlyGates && finished:
		c.Status, c.Error = schemas.CasePassed, ""
	case onlyGates:
		c.Status, c.Error = schemas.CaseSkipped, "the run did not finish"
	}
	if soak := c.Metrics.Soak; soak != nil && onlyGates {
		// Which cycles would have missed the new gates is not on record.
		c.Metrics.Soak = &schemas.Soak{Cycles: soak.Cycles, Sizes: soak.Sizes, Series: soak.Series, Failures: []schemas.SoakFailure{}}
	}
}

// archivedGates holds every cycle and group of a case to the gates, and keeps the worst of each.
func (s Criteria) archivedGates(c schemas.Case) (gates []schemas.Check) {
	if c.Status == schemas.CaseSkipped {
		return nil
	}
	soak := c.Metrics.Soak != nil
	for _, rows := range sweeps(c.Metrics.Rows, soak) {
		own := s.gates(rows)
		for i, gate := range own {
			if len(rows) > 0 && gate.Measured != nil {
				own[i].Group = rows[0].Group
			}
			if soak && (gate.Name == schemas.CheckBWDip || gate.Name == schemas.CheckLatencyDip) {
				own[i] = schemas.Check{
					Name: gate.Name, Status: schemas.NotChecked, RequestedSize: gate.RequestedSize, InPlace: gate.InPlace, Unit: gate.Unit,
					Reason: "a soak keeps each size's worst cycle, and a dip needs two sizes of one cycle",
				}
			}
		}
		gates = Worst(gates, own)
	}
	return gates
}

// sweeps parts rows by cycle and group. There is always one, so that gates without rows fail.
func sweeps(rows []schemas.Row, soak bool) [][]schemas.Row {
	parted := map[[2]int][]schemas.Row{}
	for _, row := range rows {
		var which [2]int
		if !soak {
			which[0] = row.NumCycle
		}
		if row.Group != nil {
			which[1] = *row.Group
		}
		parted[which] = append(parted[which], row)
	}
	all := make([][]schemas.Row, max(1, len(parted)))
	for i, which := range slices.SortedFunc(maps.Keys(parted), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		all[i] = parted[which]
	}
	return all
}
