package verdict

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"muster/schemas"
	"muster/schemas/words"
)

// A Derivation says how thresholds are made from good runs.
type Derivation struct {
	// Margin is the fraction by which each limit is easier than the worst measurement.
	Margin    float64
	Placement schemas.Placement
	// Sizes to gate. Without any, the largest few that every run has measured.
	Sizes []schemas.Size
}

const (
	// defaultSizes are enough for the dips, and leave out the noisy small ones.
	defaultSizes = 3
	// latencyBound is the size below which a call's time says more than its bandwidth.
	latencyBound = 1 << 20
)

// Derive makes limits that every cycle of the runs meets. The runs must have passed, on one topology.
func (d Derivation) Derive(runs []*schemas.Run) (schemas.Thresholds, error) {
	worst := map[schemas.Collective]map[schemas.Size]schemas.Row{}
	var first *stageOfRun
	for _, run := range runs {
		if err := fitToDerive(run); err != nil {
			return nil, fmt.Errorf("run %s %w", run.RunID, err)
		}
		for _, view := range PoolableStages(run) {
			stage := &stageOfRun{run: run, view: view}
			first = cmp.Or(first, stage)
			if err := stage.fitsWith(first); err != nil {
				return nil, err
			}
			for _, c := range view.Cases {
				collective := c.Resolved.Collective.Collective()
				worst[collective] = worseOf(worst[collective], d.slowestRows(c))
			}
		}
	}
	if len(worst) == 0 {
		return nil, errors.New("the runs hold no case")
	}

	thresholds := schemas.Thresholds{}
	for _, collective := range slices.Sorted(maps.Keys(worst)) {
		limits, err := d.limits(worst[collective])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", collective, err)
		}
		thresholds[schemas.CollectiveName(collective)] = limits
	}
	return thresholds, nil
}

func fitToDerive(run *schemas.Run) error {
	outcome := Conclude(run)
	switch {
	case outcome.Has(ReasonAltered):
		return errors.New("was changed after muster wrote it; limits come only from runs that verify")
	case outcome.Status != schemas.RunPassed:
		return fmt.Errorf("has not passed all its cases (it is %s); limits come only from good runs, so leave it out", outcome.Status)
	}
	return nil
}

type stageOfRun struct {
	run  *schemas.Run
	view schemas.StageView
}

func (s *stageOfRun) String() string {
	if len(s.run.Stages) > 1 {
		return fmt.Sprintf("stage %s of run %s", s.view.Name, s.run.RunID)
	}
	return "run " + s.run.RunID
}

// fitsWith returns an error unless the stage's rows can share limits with those of the first.
func (s *stageOfRun) fitsWith(first *stageOfRun) error {
	switch {
	case s.view.Topology.NumRanks == 0:
		return fmt.Errorf("%v does not tell its topology, or has several; import each topology's files apart", s)
	case slices.ContainsFunc(s.view.Cases, func(c schemas.Case) bool { return c.Resolved.CPUTime }):
		return fmt.Errorf("%v has the times that the CPU took to launch the calls; measure it again without -C", s)
	case s.view.Topology != first.view.Topology || s.run.Backend != first.run.Backend:
		return fmt.Errorf("%v had %s on %s, but %v had %s on %s; limits hold for one topology and backend, so derive each apart",
			s, words.Topology(s.view.Topology), s.run.Backend, first, words.Topology(first.view.Topology), first.run.Backend)
	case s.view.Scope != first.view.Scope:
		return fmt.Errorf("%v has the scope %s, but %v has %s; derive each apart", s, s.view.Scope, first, first.view.Scope)
	}
	return nil
}

// worse gives a row with the longer time and the lower bandwidth. After rounding, these may come from different rows.
func worse(a, b schemas.Row) schemas.Row {
	return schemas.Row{Time: max(a.Time, b.Time), BusBW: min(a.BusBW, b.BusBW)}
}

// slowestRows gives the worst of a case's gated placements and cycles, by size.
func (d Derivation) slowestRows(c schemas.Case) map[schemas.Size]schemas.Row {
	placements := Criteria{Case: c.Resolved, Validation: schemas.ValidationConfig{Placement: d.Placement}}.placements()
	slowest := map[schemas.Size]schemas.Row{}
	for _, row := range c.Metrics.Rows {
		if row.Size == 0 || !positive(row.Time) || !slices.Contains(placements, row.InPlace) {
			continue
		}
		size := row.RequestedSize
		if other, seen := slowest[size]; seen {
			row = worse(row, other)
		}
		slowest[size] = row
	}
	return slowest
}

// worseOf keeps the sizes that both have, since a limit holds for every case of its collective.
func worseOf(sofar, next map[schemas.Size]schemas.Row) map[schemas.Size]schemas.Row {
	if sofar == nil {
		return next
	}
	for size, row := range sofar {
		if other, shared := next[size]; shared {
			sofar[size] = worse(row, other)
		} else {
			delete(sofar, size)
		}
	}
	return sofar
}

func (d Derivation) limits(worst map[schemas.Size]schemas.Row) (schemas.Limits, error) {
	limits := schemas.Limits{BusBW: map[schemas.Size]float64{}, LatencyUS: map[schemas.Size]float64{}}
	sizes, shared := d.Sizes, slices.Sorted(maps.Keys(worst))
	if len(shared) == 0 {
		return limits, fmt.Errorf("no size was measured in every case with placement %s", d.Placement)
	}
	if len(sizes) == 0 {
		sizes = shared[max(0, len(shared)-defaultSizes):]
	}
	for _, size := range sizes {
		row, measured := worst[size]
		switch {
		case !measured:
			return limits, fmt.Errorf("%v was not measured in every case; choose among the sizes from %v to %v", size, shared[0], shared[len(shared)-1])
		case size < latencyBound || row.BusBW <= 0:
			limits.LatencyUS[size] = rounded(row.Time*(1+d.Margin), math.Ceil)
		default:
			limits.BusBW[size] = rounded(row.BusBW*(1-d.Margin), math.Floor)
		}
	}
	return limits, nil
}

// rounded keeps four digits, going the way that does not tighten the limit.
func rounded(limit float64, direction func(float64) float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(limit))-3)
	clean, _ := strconv.ParseFloat(strconv.FormatFloat(direction(limit/unit)*unit, 'g', 4, 64), 64)
	return clean
}
