package regression

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"muster/schemas"
)

// An origin is the same for a measurement and all its copies: a copied file,
// a copy made by `muster judge`, a resumed run, and a second import of the same output.
type origin struct {
	// source is the start time of the unit, or the hash of an imported file.
	source string
	// line is the case's line in an imported file.
	line  int
	key   string
	side  schemas.Side
	times [sha256.Size]byte
}

// originOf takes the time at which the case's unit started, which stays the same when a later attempt carries it over.
func originOf(run *schemas.Run, c schemas.Case, started time.Time) origin {
	var times []byte
	for _, row := range c.Metrics.Rows {
		times = binary.BigEndian.AppendUint64(times, math.Float64bits(row.Time))
	}
	o := origin{source: started.UTC().String(), key: c.Resolved.Key(), side: c.Side, times: sha256.Sum256(times)}
	if run.Imported == nil || c.Source == nil {
		return o
	}
	for _, file := range run.Imported.Files {
		if file.Path == c.Source.File {
			o.source = file.SHA256
			o.line = c.Source.Line
		}
	}
	return o
}

// withoutCopies lists each measurement of a side's runs once, and warns of the runs that repeat another.
func withoutCopies(runs []*schemas.Run) (kept []measurement, warnings []string) {
	firstIn := map[origin]int{}
	for i, run := range runs {
		var repeated *schemas.Run
		for _, m := range measurementsOf(run) {
			first, seen := firstIn[m.origin]
			if seen && first != i {
				repeated = runs[first]
				continue
			}
			firstIn[m.origin] = i
			kept = append(kept, m)
		}
		if repeated == nil {
			continue
		}
		warning := fmt.Sprintf("run %s repeats measurements of run %s, which count once", run.RunID, repeated.RunID)
		if run.RunID == repeated.RunID {
			warning = fmt.Sprintf("run %s is there more than once, and counts once", run.RunID)
		}
		if !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	return kept, warnings
}

// withoutShared takes out of a side what the other side has too, as when a directory of runs is
// compared with one of them. A side that has nothing else stays as it is.
func withoutShared(side, other []measurement) (kept []measurement, warnings []string) {
	inOther := map[origin]bool{}
	for _, m := range other {
		inOther[m.origin] = true
	}
	for _, m := range side {
		if inOther[m.origin] && len(m.Metrics.Rows) > 0 {
			warnings = append(warnings, fmt.Sprintf("run %s is on both sides", m.run.RunID))
		} else {
			kept = append(kept, m)
		}
	}
	if len(kept) == 0 {
		kept = side
	}
	return kept, slices.Compact(warnings)
}

// runsOf lists the runs that the measurements come from, or all if there is no measurement.
func runsOf(measurements []measurement, all []*schemas.Run) []*schemas.Run {
	if len(measurements) == 0 {
		return all
	}
	var runs []*schemas.Run
	for _, m := range measurements {
		runs = append(runs, m.run)
	}
	return slices.Compact(runs)
}
