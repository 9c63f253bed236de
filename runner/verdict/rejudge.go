package verdict

import (
	"maps"
	"slices"

	"muster/schemas"
	"muster/schemas/words"
)

// Rejudge is [RejudgeStages] with one validation for all stages.
func Rejudge(run *schemas.Run, validation schemas.ValidationConfig) *schemas.Run {
	judged, _ := RejudgeStages(run, func(schemas.StageView) schemas.ValidationConfig { return validation })
	return judged
}

// RejudgeStages returns a copy of a run with the gates of other validations. Only the
// gates change: what failed for another reason, or was never finished, stays so.
// The copy names the run that made the measurements, also if run is itself a copy.
//
// Of several stages, one for which the thresholds have no limit keeps its own gates. kept names those.
func RejudgeStages(run *schemas.Run, validationOf func(schemas.StageView) schemas.ValidationConfig) (_ *schemas.Run, kept []string) {
	judged := *run
	judged.Cases = slices.Clone(run.Cases)
	judged.Config.Stages = slices.Clone(run.Config.Stages)
	judged.Rejudged = originalOf(run)
	original := judged.Rejudged.Status
	var unchanged []int
	recordedAtTop := false
	for i, view := range run.StageViews() {
		if !TimesCollectives(view.Kind) {
			unchanged = append(unchanged, i)
			continue
		}
		validation := validationOf(view)
		validation.Thresholds = narrow(validation.Thresholds, view)
		if len(validation.Thresholds) == 0 && len(run.Stages) > 1 {
			unchanged = append(unchanged, i)
			kept = append(kept, view.Name)
			continue
		}
		if !recordedAtTop {
			judged.Config.Validation = validation
			recordedAtTop = true
		}
		for j, entry := range judged.Config.Stages {
			if entry.Name == view.Name {
				judged.Config.Stages[j].Validation = validation
			}
		}
		finished := ranToEnd(original) && view.Error == ""
		for _, index := range view.CaseIndexes {
			c := &judged.Cases[index]
			criteria := Criteria{Case: c.Resolved, Topology: view.TopologyOf(*c), Validation: validation, Nodes: c.Nodes}
			if len(c.Nodes) == 0 {
				criteria.Nodes = run.Cluster.SelectedNodes
			}
			replaceGates(c, criteria.archivedGates(*c), finished)
		}
	}

	status := rejudgedStatus(run, &judged, unchanged)
	Finish(&judged, original == schemas.RunInterrupted)
	for _, i := range unchanged {
		if i < len(run.Stages) {
			judged.Stages[i] = run.Stages[i]
		}
	}
	for i, view := range run.StageViews() {
		if i < len(run.Stages) && failedWithoutReason(view) {
			judged.Stages[i].Status = schemas.StageFailed
			status = schemas.RunFailed
		}
	}
	judged.Summary.OverallStatus = status
	return &judged, kept
}

// failedWithoutReason recognizes a stage that a later release has failed for something that this one cannot see.
func failedWithoutReason(view schemas.StageView) bool {
	return view.Status == schemas.StageFailed && StageStatus(view) != schemas.StageFailed
}

// narrow leaves a stage the limits of its own cases. It keeps those that miss a case only
// for the size of its unit, so that the case's gate can say that it has no limit.
func narrow(thresholds schemas.Thresholds, view schemas.StageView) schemas.Thresholds {
	var cases []schemas.LimitedCase
	for _, c := range view.Cases {
		limited := view.Limited(c)
		cases = append(cases, limited)
		if !thresholds.OnlyForOtherRanks(limited) {
			continue
		}
		for _, entry := range thresholds.For(c.Resolved.Collective.Collective()).Cases {
			limited.Ranks = entry.Ranks
			cases = append(cases, limited)
		}
	}
	return thresholds.Narrow(cases)
}

// exclusionReasons keeps laxer limits from passing a run whose later stages lacked the nodes that had missed the old ones.
func exclusionReasons(view schemas.StageView) []Reason {
	if len(view.Excluded) == 0 {
		return nil
	}
	text := "the later stages ran without " + words.Nodes(view.Excluded) + ", which this stage had excluded"
	return []Reason{{Kind: ReasonExcluded, Status: schemas.RunInconclusive, Stage: view.Name, Nodes: view.Excluded, Text: text}}
}

func originalOf(run *schemas.Run) *schemas.Rejudged {
	if earlier := run.Rejudged; earlier != nil {
		return &schemas.Rejudged{RunID: earlier.RunID, Checksum: earlier.Checksum, Status: earlier.Status}
	}
	return &schemas.Rejudged{RunID: run.RunID, Checksum: run.Checksum, Status: run.Summary.OverallStatus}
}

// ranToEnd reports whether a run with this status has come to a verdict.
func ranToEnd(status schemas.RunStatus) bool {
	return status == schemas.RunPassed || status == schemas.RunFailed
}

// rejudgedStatus is passed, failed or inconclusive, since judging itself is never interrupted
// and has no error. unchanged has the places of the stages that keep their verdicts.
func rejudgedStatus(run, judged *schemas.Run, unchanged []int) schemas.RunStatus {
	before := Conclude(run)
	// A later release may fail a run or a stage for a reason that this one cannot see.
	unexplained := before.Has(ReasonRecorded)
	failed := run.Altered() || unexplained && before.Status == schemas.RunFailed
	for _, i := range unchanged {
		failed = failed || before.Stages[i].Status == schemas.StageFailed
		unexplained = unexplained || before.Stages[i].Status != schemas.StagePassed
	}
	status := judgeRun(judged).Status
	switch {
	case failed || status == schemas.RunFailed:
		return schemas.RunFailed
	case status == schemas.RunPassed && !unexplained:
		return schemas.RunPassed
	default:
		return schemas.RunInconclusive
	}
}

// replaceGates gives a case other gates, and the status that follows. A case that had missed
// a gate may lack its last cycles. Where it records no progress, finished says whether it has them.
func replaceGates(c *schemas.Case, gates []schemas.Check, finished bool) {
	onlyGates := c.FailedOnlyGates()
	others := slices.DeleteFunc(slices.Clone(c.Checks), func(check schemas.Check) bool { return check.Name.Gate() })
	c.Checks = append(others, gates...)
	c.Validation = Validation(c.Checks)
	if c.Progress != "" {
		finished = c.Progress == schemas.ProgressComplete
	}
	problems := Problems(c.Checks)
	switch {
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
		c.Metrics.Soak.SeriesInPlace = soak.SeriesInPlace
	}
}

// archivedGates holds every cycle and group of a case to the gates, and keeps the worst of each.
func (s Criteria) archivedGates(c schemas.Case) (gates []schemas.Check) {
	if c.Status == schemas.CaseSkipped {
		return nil
	}
	soak := c.Metrics.Soak != nil
	members := s.Case.Split.GroupNodes(s.Nodes, s.Topology.RanksPerNode)
	for _, rows := range sweeps(c.Metrics.Rows, soak) {
		own := s.gates(rows)
		if len(rows) > 0 && rows[0].Group != nil {
			own = s.ofGroup(own, *rows[0].Group, members)
		}
		for i, gate := range own {
			if soak && (gate.Name == schemas.CheckBWDip || gate.Name == schemas.CheckLatencyDip) {
				own[i] = schemas.Check{
					Name: gate.Name, Status: schemas.NotChecked, RequestedSize: gate.RequestedSize, InPlace: gate.InPlace, Unit: gate.Unit,
					Reason: "a dip compares two sizes in the same cycle, but a soak keeps only the worst cycle of each size",
				}
			}
		}
		gates = Worst(gates, own)
	}
	return gates
}

// sweeps splits rows by cycle and group. It returns at least one sweep, so that a gate fails if there are no rows.
func sweeps(rows []schemas.Row, soak bool) [][]schemas.Row {
	byCycle := map[[2]int][]schemas.Row{}
	for _, row := range rows {
		var which [2]int
		if !soak {
			which[0] = row.NumCycle
		}
		if row.Group != nil {
			which[1] = *row.Group
		}
		byCycle[which] = append(byCycle[which], row)
	}
	all := make([][]schemas.Row, max(1, len(byCycle)))
	for i, which := range slices.SortedFunc(maps.Keys(byCycle), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		all[i] = byCycle[which]
	}
	return all
}
