package regression

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// An origin is the same for a measurement and all its copies: a copied file,
// a copy made by `muster judge`, a resumed run, and a second import of the same output.
type origin struct {
	// source is the start time of the unit, or the hash of an imported file.
	source string
	// line is the case's line in an imported file.
	line  int
	key   string
	nodes string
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
	o.nodes = strings.Join(c.Nodes, ",")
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

// withoutResumed leaves out the runs that another of the side resumes. That one has all of their results that still count.
func withoutResumed(runs []*schemas.Run) (current []*schemas.Run, warnings []string) {
	current, resumed := verdict.WithoutResumed(runs)
	for _, run := range resumed {
		warnings = append(warnings, fmt.Sprintf("run %s is left out, since a later run resumes it", run.RunID))
	}
	return current, slices.Compact(warnings)
}

// withoutCopies lists each measurement of a side's runs once, and warns of the runs that repeat another.
// A measurement that shares even one unit with an earlier one is no independent sample.
func withoutCopies(runs []*schemas.Run, byStage bool) (kept []measurement, warnings []string) {
	firstIn := map[origin]int{}
	for i, run := range runs {
		var repeated *schemas.Run
		for _, m := range measurementsOf(run, byStage) {
			copied := slices.IndexFunc(m.units, func(unit unitCase) bool {
				first, seen := firstIn[unit.origin]
				return seen && first != i
			})
			if copied >= 0 {
				repeated = runs[firstIn[m.units[copied].origin]]
				continue
			}
			for _, unit := range m.units {
				firstIn[unit.origin] = i
			}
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

// originsOf gives the run that holds each case that has rows.
func originsOf(side []measurement) map[origin]*schemas.Run {
	origins := map[origin]*schemas.Run{}
	for _, m := range side {
		for _, unit := range m.units {
			if len(unit.Metrics.Rows) > 0 {
				origins[unit.origin] = m.run
			}
		}
	}
	return origins
}

// withoutShared takes out of a side what the other side has too, as when a directory of runs is
// compared with one of them. A group that has nothing else on this side stays as it is.
func withoutShared(side, other []measurement) (kept []measurement, warnings []string) {
	inOther := originsOf(other)
	shared := func(m measurement) bool {
		return slices.ContainsFunc(m.units, func(unit unitCase) bool { return inOther[unit.origin] != nil })
	}
	hasOwn := map[string]bool{}
	for _, m := range side {
		hasOwn[m.group] = hasOwn[m.group] || !shared(m)
	}
	for _, m := range side {
		if shared(m) {
			warnings = append(warnings, fmt.Sprintf("run %s is on both sides", m.run.RunID))
		}
		if !shared(m) || !hasOwn[m.group] {
			kept = append(kept, m)
		}
	}
	return kept, slices.Compact(warnings)
}

// withoutCarriedOver takes out of both sides the results that one attempt has from another.
// They were measured once, so they cannot show that nothing has changed between the two.
func withoutCarriedOver(before, after []measurement) (keptBefore, keptAfter []measurement, reasons []string) {
	count := 0
	strip := func(side []measurement, inOther map[origin]*schemas.Run) (kept []measurement) {
		count = 0
		for _, m := range side {
			own := slices.DeleteFunc(slices.Clone(m.units), func(unit unitCase) bool {
				other := inOther[unit.origin]
				return other != nil && !sameAttempt(m.run, other)
			})
			count += len(m.units) - len(own)
			m.units = own
			if len(own) > 0 {
				kept = append(kept, m)
			}
		}
		return kept
	}
	keptBefore = strip(before, originsOf(after))
	keptAfter = strip(after, originsOf(before))
	if count > 0 {
		const format = "both sides have the same measurement for %s, which --resume carried over; compare with a new run"
		reasons = []string{fmt.Sprintf(format, words.Count(count, "case"))}
	}
	return keptBefore, keptAfter, reasons
}

// sameAttempt tells copies of one run from runs that share results through a resume.
func sameAttempt(a, b *schemas.Run) bool {
	return a.AttemptNumber() == b.AttemptNumber() && (len(a.Attempts) == 0 || a.StartedAt.Equal(b.StartedAt))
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
