// Package verdict is the only place where a gate, a case, a stage or a run gets
// its status. It does no I/O, and trusts nothing about its input: a result that
// is missing, foreign or absurd never passes.
package verdict

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

// Criteria are what one case is held to.
type Criteria struct {
	Case       schemas.Resolved
	Topology   schemas.Topology
	Validation schemas.ValidationConfig
	// Nodes are in the order of their ranks. Without them, the groups of a split have only numbers.
	Nodes []string
	// unitRanks is set while Topology has the ranks of one group of a split.
	unitRanks int
}

// Standard is the former name of [Criteria].
type Standard = Criteria

func rowName(key schemas.RowKey) string {
	return fmt.Sprintf("%v %s", key.RequestedSize, words.Placement(key.InPlace))
}

// Judge checks the rows of one cycle. With a split, every group must pass.
func (s Criteria) Judge(rows []schemas.Row) (checks []schemas.Check) {
	if s.Case.Split == "" {
		return s.judgeGroup(rows)
	}
	groups := s.Case.Split.Groups(s.Topology.NumRanks, s.Topology.RanksPerNode)
	s.unitRanks = s.Topology.NumRanks
	byGroup := make([][]schemas.Row, len(groups))
	for _, row := range rows {
		if row.Group == nil || *row.Group < 0 || *row.Group >= len(groups) {
			return []schemas.Check{outcome(schemas.CheckResults, fmt.Errorf("the row for %v belongs to no planned group", rowName(row.Key())), "")}
		}
		byGroup[*row.Group] = append(byGroup[*row.Group], row)
	}
	members := s.Case.Split.GroupNodes(s.Nodes, s.Topology.RanksPerNode)
	for group, ranks := range groups {
		s.Topology.NumRanks = len(ranks)
		checks = Worst(checks, s.ofGroup(s.judgeGroup(byGroup[group]), group, members))
	}
	return checks
}

func (s Criteria) judgeGroup(rows []schemas.Row) []schemas.Check {
	checks := []schemas.Check{outcome(schemas.CheckResults, s.complete(rows), "every planned row is there"), s.Data(rows)}
	if s.Validation.Profile != schemas.ProfileNone {
		checks = append(checks, s.sanity(rows))
	}
	return append(checks, s.gates(rows)...)
}

func outcome(name schemas.CheckName, problem error, evidence string) schemas.Check {
	if problem != nil {
		return schemas.Check{Name: name, Status: schemas.Failed, Reason: problem.Error()}
	}
	return schemas.Check{Name: name, Status: schemas.Passed, Reason: evidence}
}

// complete returns an error unless the rows are exactly the planned ones.
func (s Criteria) complete(rows []schemas.Row) error {
	collective, sizes := s.Case.Collective.Collective(), s.Case.RequestedSizes()
	seen := map[schemas.RowKey]bool{}
	for _, row := range rows {
		size, _ := collective.Extent(row.RequestedSize, s.Case.DataType, s.Topology.NumRanks)
		key := row.Key()
		switch {
		case row.Name != collective.RowName() || row.Type != s.Case.DataType || row.Ranks != s.Topology.NumRanks ||
			collective.Reduces() && row.RedOp != string(s.Case.Op):
			return fmt.Errorf("the row for %v is of %s (%s, %s) on %d ranks, not of this case",
				rowName(key), row.Name, row.Type, row.RedOp, row.Ranks)
		case seen[key] || !slices.Contains(sizes, row.RequestedSize) || row.InPlace&^1 != 0 || row.Size != size:
			return fmt.Errorf("a row for %v with %d bytes was not planned, or is there twice", rowName(key), row.Size)
		}
		seen[key] = true
	}
	for _, size := range sizes {
		for inPlace := range 2 {
			key := schemas.RowKey{RequestedSize: size, InPlace: inPlace}
			if !seen[key] {
				return fmt.Errorf("%v was not measured; %d of %d rows are missing", rowName(key), 2*len(sizes)-len(seen), 2*len(sizes))
			}
		}
	}
	if len(rows) == 0 {
		return errors.New("nothing was measured")
	}
	return nil
}

// Data fails wrong data, and data that the case should have checked but did not.
func (s Criteria) Data(rows []schemas.Row) schemas.Check {
	var problem error
	checked := 0
	for _, row := range rows {
		switch {
		case row.Wrong != nil && *row.Wrong != 0:
			return outcome(schemas.CheckData, fmt.Errorf("%d wrong elements at %v in cycle %d", *row.Wrong, rowName(row.Key()), row.NumCycle), "")
		case row.Wrong != nil && row.Size > 0:
			checked++
		case row.Wrong == nil && (row.InPlace == 0 || s.Case.Collective.Collective().CheckableInPlace()):
			problem = fmt.Errorf("the data at %v was not checked", rowName(row.Key()))
		}
	}
	if problem != nil && s.Case.SkipDataCheck {
		return schemas.Check{Name: schemas.CheckData, Status: schemas.NotChecked, Reason: "the check was turned off"}
	}
	if problem == nil && checked == 0 {
		return schemas.Check{Name: schemas.CheckData, Status: schemas.NotChecked, Reason: "no output was compared"}
	}
	return outcome(schemas.CheckData, problem, "no wrong element")
}

func (s Criteria) sanity(rows []schemas.Row) schemas.Check {
	if len(rows) == 0 {
		return schemas.Check{Name: schemas.CheckSanity, Status: schemas.NotChecked, Reason: "there are no rows"}
	}
	factor := s.Case.Collective.Collective().BusFactor(s.Topology.NumRanks)
	// Written so that NaN fails.
	near := func(got, want float64) bool { return math.Abs(got-want) <= want/100 }
	var problem error
	for _, row := range rows {
		algBW := float64(row.Size) / row.Time / 1e3
		if !positive(row.Time) || !near(row.AlgBW, algBW) || !near(row.BusBW, algBW*factor) {
			problem = fmt.Errorf("the row for %v makes no sense: %g µs, %g GB/s and %g GB/s on the bus",
				rowName(row.Key()), row.Time, row.AlgBW, row.BusBW)
			break
		}
	}
	return outcome(schemas.CheckSanity, problem, "the times are positive, and the bandwidths match them")
}

func positive(x float64) bool { return x > 0 && !math.IsInf(x, 0) }

// Problems gives a line for each failed check. It is empty if none has failed.
func Problems(checks []schemas.Check) string {
	var problems []string
	for _, check := range checks {
		if check.Status == schemas.Failed {
			name := strings.TrimSpace(string(check.Name) + " " + check.Subject)
			problems = append(problems, name+": "+check.Reason)
		}
	}
	return strings.Join(problems, "\n")
}

// Validation sums checks up under CVS's names.
func Validation(checks []schemas.Check) schemas.Validation {
	status := func(name schemas.CheckName) schemas.CaseStatus {
		status := schemas.CaseSkipped
		for _, check := range checks {
			switch {
			case check.Name == name && check.Status == schemas.Failed:
				return schemas.CaseFailed
			case check.Name == name && check.Status == schemas.Passed:
				status = schemas.CasePassed
			}
		}
		return status
	}
	validation := schemas.Validation{
		Parse: status(schemas.CheckResults), Schema: status(schemas.CheckSanity),
		ThresholdsBusBW: status(schemas.CheckBusBW), BWDip: status(schemas.CheckBWDip), LatDip: status(schemas.CheckLatencyDip),
	}
	if status(schemas.CheckData) == schemas.CaseFailed {
		validation.Schema = schemas.CaseFailed // where CVS reports wrong data
	}
	return validation
}
