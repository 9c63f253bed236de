package collective

import (
	"slices"
	"time"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/collective/leak"
	"muster/runner/verdict"
	"muster/schemas"
)

// A memoryWatch follows the memory of a soak's ranks, and keeps the record up with it. Outside a soak it does nothing.
type memoryWatch struct {
	unit     *stage.Unit
	duration time.Duration

	// These three are about the ranks that are running. warm has the cases that they have run.
	watch     *leak.Watch
	warm      map[int]bool
	lastAsked time.Duration

	// latest may be of earlier ranks. Until there is one, the cases keep what an earlier attempt has found.
	latest  *leak.Assessment
	check   schemas.Check
	earlier []schemas.Case
	warned  map[leakSource]bool
}

// A leakSource is worth one warning.
type leakSource struct {
	node   string
	memory schemas.Memory
}

func newMemoryWatch(unit *stage.Unit, duration schemas.Duration) *memoryWatch {
	m := &memoryWatch{unit: unit, duration: time.Duration(duration), earlier: unit.Record.State().Cases, warned: map[leakSource]bool{}}
	m.check = leak.Unwatched()
	m.forgetRanks()
	return m
}

func (m *memoryWatch) forgetRanks() {
	m.watch = nil
	m.warm = map[int]bool{}
}

// askForReading says whether the ranks should read their memory after the cycle that starts now.
// The first cycle of each case does not count, since it sets up connections and buffers.
// The interval runs from the start of one cycle to that of another, so that every long cycle is read.
func (m *memoryWatch) askForReading(index int) bool {
	now := m.unit.Record.Elapsed()
	if m.duration == 0 || !m.warm[index] || now-m.lastAsked < leak.Interval {
		return false
	}
	m.lastAsked = now
	return true
}

// take hears of a cycle, and of its readings if it has any. It returns a fault if the soak must end now.
func (m *memoryWatch) take(index int, usage []probe.MemoryUsage) *record.Fault {
	m.warm[index] = true
	if usage == nil {
		return nil
	}
	if m.watch == nil {
		m.watch = leak.NewWatch(m.unit.Record.State().Nodes, m.unit.Nodes.Topology().RanksPerNode, m.duration)
	}
	assessment := m.watch.Add(m.unit.Record.Elapsed(), usage)
	if assessment == nil {
		return nil
	}
	m.latest = assessment
	m.check = assessment.Check()
	if !assessment.Fatal {
		m.warn()
		return nil
	}
	first := assessment.Leaks[0]
	failure := &schemas.Failure{
		Kind: schemas.FailureError, Node: &first.Node, Rank: &first.Rank, Phase: schemas.PhaseTimed, Message: assessment.Describe(first),
	}
	return &record.Fault{Message: first.Node + ": " + failure.Message, Failure: failure}
}

func (m *memoryWatch) warn() {
	for _, found := range m.latest.Leaks {
		if source := (leakSource{found.Node, found.Memory}); !m.warned[source] {
			m.warned[source] = true
			m.unit.Warn(found.Node + ": " + m.latest.Describe(found))
		}
	}
}

// record gives a case the latest findings in place of those before, since a growth that has stopped was no leak.
func (m *memoryWatch) record(index int) {
	if m.duration == 0 {
		return
	}
	isLeakCheck := func(check schemas.Check) bool { return check.Name == schemas.CheckMemoryLeak }
	check := m.check
	var figures *schemas.SoakMemory
	earlier := m.earlier[index]
	if m.latest != nil {
		figures = &m.latest.SoakMemory
	} else if i := slices.IndexFunc(earlier.Checks, isLeakCheck); i >= 0 && earlier.Metrics.Soak != nil {
		check = earlier.Checks[i]
		figures = earlier.Metrics.Soak.Memory
	}

	failsNow := false
	updated := m.unit.Record.UpdateCase(index, func(c *schemas.Case) {
		if c.Metrics.Soak == nil {
			return
		}
		soak := *c.Metrics.Soak
		soak.Memory = figures
		c.Metrics.Soak = &soak
		c.Checks = append(slices.DeleteFunc(slices.Clone(c.Checks), isLeakCheck), check)
		if check.Status != schemas.Failed {
			return
		}
		failsNow = c.Status != schemas.CaseFailed
		if failsNow {
			c.Error = ""
		}
		c.Error = record.JoinLines(c.Error, verdict.Problems([]schemas.Check{check}))
	})
	if failsNow {
		m.unit.CaseEnded(updated)
	}
}
