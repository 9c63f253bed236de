package bench

import (
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/pattern"
	"muster/schemas"
)

// A measurement is the work at one size. As in nccl-tests, successive calls go
// round the slots that the buffers have room for, so that caches do not flatter.
type measurement struct {
	*Bench
	layout
	resolved  schemas.Resolved
	requested schemas.Size
	launch    backend.Launch
	// stride is the distance between slots. The calls go round so many slots, and
	// capacity is how many a buffer holds once it is rounded up to its alignment.
	stride, slots, capacity int64
	// markEvery is after how many calls a timed loop gives a sign of progress.
	markEvery int
}

func (b *Bench) measurement(c schemas.Resolved, requested schemas.Size) *measurement {
	m := &measurement{Bench: b, layout: newLayout(c, requested, b.rank, b.ranks), resolved: c, requested: requested}
	m.launch = b.backend.Prepare(m.call)
	m.stride = roundUp(max(m.size, 1), pattern.Word)
	m.capacity = min(max(1, roundUp(b.buffer, alignment)/m.stride), maxSlots)
	m.slots = min(max(1, b.buffer/m.stride), maxSlots)
	if c.CheckEveryCall {
		m.slots = m.capacity
	}
	return m
}

// enterWarmUp also tells whether the library may still have to connect its peers,
// which it does within the first call that needs them.
func (m *measurement) enterWarmUp() {
	m.tracker.Enter(schemas.PhaseWarmup, m.requested)
	c := m.call
	kind := callKind{c.Collective, c.DataType, c.Op, c.Root, c.Count}
	if !m.made[kind] {
		m.made[kind] = true
		m.tracker.SetConnecting()
	}
}

func (m *measurement) warmUp() error {
	m.enterWarmUp()
	call := make([]backend.Buffers, 1)
	for i := range int64(m.resolved.Warmups) {
		shift := i % m.slots * m.stride
		call[0] = backend.Buffers{Send: m.sendBuffer() + shift, Recv: m.recvBuffer() + shift}
		if err := m.launch(call); err != nil {
			return err
		}
		if err := m.backend.Mark(); err != nil {
			return err
		}
	}
	return m.wait()
}

// rehearse makes the untimed call before a measurement. From its time it picks
// how often to mark progress: so seldom that fast loops get no mark at all.
func (m *measurement) rehearse(inPlace bool) error {
	const markInterval = 50 * time.Millisecond
	m.enterWarmUp()
	call := backend.Buffers{Send: m.sendBuffer(), Recv: m.recvBuffer()}
	if inPlace {
		call = m.inPlaceAt(m.recvBuffer())
	}
	start := time.Now()
	err := m.once(m.launch, call)
	m.markEvery = 1 + int(markInterval/(time.Since(start)+1))
	return err
}

// measure times and checks the calls of one placement. It goes on after wrong data, since the other ranks do.
func (m *measurement) measure(inPlace bool) (Sample, error) {
	sample := Sample{Rank: m.worldRank, Size: m.requested, InPlace: inPlace}
	if err := m.rehearse(inPlace); err != nil {
		return sample, err
	}
	checked := !m.resolved.SkipDataCheck && (!inPlace || m.call.Collective.CheckableInPlace())
	calls := int64(m.resolved.Iterations)
	timed := loop{phase: schemas.PhaseTimed, launches: m.resolved.GraphLaunches, laps: m.resolved.PerIteration, checked: checked}
	limit := int64(maxBatch)
	if m.resolved.CheckEveryCall && checked {
		// No call may overwrite another's output, so neither can a graph be launched twice.
		limit = m.slots
		if inPlace {
			limit += m.capacity
		}
		calls *= int64(max(1, timed.launches))
		timed.launches = min(1, timed.launches)
	}

	var total time.Duration
	for left := calls; left > 0; left -= limit {
		elapsed, err := m.runBatch(min(left, limit), timed, &sample)
		if err != nil {
			return sample, err
		}
		total += elapsed
	}
	sample.Microseconds = float64(total.Nanoseconds()) / 1e3 / float64(calls*int64(max(1, timed.launches)))

	// An extra call takes the same way as the timed ones.
	extra := loop{phase: schemas.PhaseCheck, launches: min(1, timed.launches), checked: true}
	for i := 0; checked && i < m.resolved.ExtraChecks; i++ {
		if _, err := m.runBatch(1, extra, &sample); err != nil {
			return sample, err
		}
	}
	return sample, nil
}

// A loop is a way to run a batch.
type loop struct {
	// phase is what the rank shows while the calls run.
	phase schemas.Phase
	// launches is how often a graph of the calls is launched. With 0 they are made directly.
	launches      int
	laps, checked bool
}

// runBatch makes calls on fresh data, and returns their time. It adds all else to the sample.
func (m *measurement) runBatch(calls int64, l loop, sample *Sample) (elapsed time.Duration, err error) {
	m.round += m.slots + m.capacity
	plan := m.planOutOfPlace
	if sample.InPlace {
		plan = m.planInPlace
	}
	b := plan(calls)
	sample.Calls += calls * int64(max(1, l.launches))
	m.tracker.Enter(schemas.PhaseWarmup, m.requested)
	if err := m.fill(b); err != nil {
		return 0, err
	}

	m.tracker.Enter(l.phase, m.requested)
	if l.launches > 0 {
		elapsed, err = m.timeGraph(b, l, sample)
	} else {
		elapsed, err = m.timeCalls(b, l, sample)
	}
	if err != nil || !l.checked {
		return elapsed, err
	}
	return elapsed, m.check(b, sample)
}

// fill writes the inputs last, since in place they overlap the outputs.
func (m *measurement) fill(b *batch) error {
	if err := m.backend.Fill(pattern.Poison, b.outputs); err != nil {
		return err
	}
	return m.backend.Fill(pattern.Input, b.inputs)
}

func (m *measurement) timeCalls(b *batch, l loop, sample *Sample) (time.Duration, error) {
	var stopwatch backend.Stopwatch
	if l.laps {
		var err error
		if stopwatch, err = m.backend.Stopwatch(len(b.calls)); err != nil {
			return 0, err
		}
	}
	if err := m.barrier(); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := m.enqueue(b.calls, stopwatch); err != nil {
		return 0, err
	}
	err := m.wait()
	elapsed := time.Since(start)
	if err != nil || stopwatch == nil {
		return elapsed, err
	}
	laps, err := stopwatch.Laps()
	sample.Laps = append(sample.Laps, laps...)
	return elapsed, err
}

// enqueue launches calls in runs that are as long as the marks of progress and the stopwatch, if any, allow.
func (m *measurement) enqueue(calls []backend.Buffers, stopwatch backend.Stopwatch) error {
	run := m.markEvery
	if stopwatch != nil {
		run = 1
		if err := stopwatch.Stamp(); err != nil {
			return err
		}
	}
	for done := 0; done < len(calls); {
		end := min(done+run, len(calls))
		if err := m.launch(calls[done:end]); err != nil {
			return err
		}
		done = end
		if stopwatch != nil {
			if err := stopwatch.Stamp(); err != nil {
				return err
			}
		}
		if done < len(calls) && done%m.markEvery == 0 {
			if err := m.backend.Mark(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *measurement) timeGraph(b *batch, l loop, sample *Sample) (time.Duration, error) {
	graph, err := m.backend.Capture(func() error { return m.launch(b.calls) })
	if err != nil {
		return 0, err
	}
	if err := m.barrier(); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := m.launchGraph(graph, l.launches, 1+m.markEvery/len(b.calls)); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)

	// Launches after the first have reduced its results again, so the same graph is checked on fresh data.
	if l.checked && l.launches > 1 && sample.InPlace && m.call.Collective.Reduces() {
		m.tracker.Enter(schemas.PhaseCheck, m.requested)
		if err := m.fill(b); err != nil {
			return 0, err
		}
		if err := m.launchGraph(graph, 1, 1); err != nil {
			return 0, err
		}
		sample.Calls += int64(len(b.calls))
	}
	return elapsed, graph.Release()
}

func (m *measurement) launchGraph(graph backend.Graph, launches, markEvery int) error {
	for i := 1; i <= launches; i++ {
		if err := graph.Launch(); err != nil {
			return err
		}
		m.tracker.Called()
		if i < launches && i%markEvery == 0 {
			if err := m.backend.Mark(); err != nil {
				return err
			}
		}
	}
	return m.wait()
}

func (m *measurement) check(b *batch, sample *Sample) error {
	m.tracker.Enter(schemas.PhaseCheck, m.requested)
	mismatch, err := m.backend.Compare(b.outputs)
	if err != nil {
		return err
	}
	for _, r := range b.outputs {
		sample.Compared += r.Bytes
	}
	sample.CallsCompared += b.compared
	sample.CallsSampled += b.sampled
	if sample.Wrong == 0 && mismatch.Count > 0 {
		sample.FirstWrong = b.offsetInCall(mismatch.Offset)
	}
	sample.Wrong += mismatch.Count
	return nil
}
