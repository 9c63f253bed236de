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
)

// A Derivation says how thresholds are made from good runs.
type Derivation struct {
	// Margin is the fraction by which each limit is easier than the worst measurement.
	Margin float64
	// Placement is by default that of each stage in the first run that has it.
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

// Derive makes limits that every cycle of the runs meets. The runs must have passed. Only like
// cases are pooled: others get limits of their own where an entry can tell them apart, and are refused where not.
func (d Derivation) Derive(runs []*schemas.Run) (schemas.Thresholds, error) {
	pools, err := d.pool(runs)
	if err != nil {
		return nil, err
	}
	thresholds := schemas.Thresholds{}
	gated := map[schemas.Size]bool{}
	for _, p := range pools {
		limits, err := d.forStage(p).limits(p.worst)
		if err != nil {
			return nil, fmt.Errorf("%v: %w", p, err)
		}
		for size := range p.worst {
			gated[size] = true
		}
		name := schemas.CollectiveName(p.Collective.Collective())
		if entry := p.selection(pools); entry.MatchesAll() {
			limits.Cases = thresholds[name].Cases
		} else {
			entry.BusBW = limits.BusBW
			entry.LatencyUS = limits.LatencyUS
			limits = thresholds[name]
			limits.Cases = append(limits.Cases, entry)
		}
		thresholds[name] = limits
	}
	for _, size := range d.Sizes {
		if !gated[size] {
			return nil, fmt.Errorf("%v was not measured in any stage; leave it out", size)
		}
	}
	return thresholds, checkToldApart(pools)
}

// forStage keeps, of the sizes that were asked for, those that one of several stages has measured.
func (d Derivation) forStage(p *pool) Derivation {
	measured := slices.DeleteFunc(slices.Clone(d.Sizes), func(size schemas.Size) bool {
		_, found := p.worst[size]
		return !found
	})
	if p.Stage != "" && len(measured) > 0 {
		d.Sizes = measured
	}
	return d
}

// PlacementOf gives the placement that the limits of a stage are for.
func (d Derivation) PlacementOf(view schemas.StageView) schemas.Placement {
	return cmp.Or(d.Placement, view.Config.Validation.Placement, schemas.PlacementAuto)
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

// worse gives a row with the longer time and the lower bandwidth. After rounding, these may come from different rows.
func worse(a, b schemas.Row) schemas.Row {
	return schemas.Row{Time: max(a.Time, b.Time), BusBW: min(a.BusBW, b.BusBW)}
}

// slowestRows gives the worst of a case's gated placements and cycles, by size.
func slowestRows(c schemas.Case, placement schemas.Placement) map[schemas.Size]schemas.Row {
	placements := Criteria{Case: c.Resolved, Validation: schemas.ValidationConfig{Placement: placement}}.placements()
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

// worseOf keeps the sizes that both have, since a limit holds for every case of its pool.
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
		return limits, errors.New("no size was measured in every case with that placement")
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
