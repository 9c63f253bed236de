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
	// stride is the distance between slots.
	stride, slots int64
}

// maxSlots bounds the tables of regions when there are very many iterations.
const maxSlots = 1024

func (b *Bench) measurement(c schemas.Resolved, requested schemas.Size) *measurement {
	m := &measurement{Bench: b, layout: newLayout(c, requested, b.rank, b.ranks), resolved: c, requested: requested}
	m.launch = b.backend.Prepare(m.call)
	m.stride = roundUp(max(m.size, 1), pattern.Word)
	m.slots = max(1, min(b.buffer/m.stride, int64(c.Iterations), maxSlots))
	return m
}

// buffers gives the offsets of the first slot.
func (m *measurement) buffers(inPlace bool) (send, recv int64) {
	if inPlace {
		return m.recvBuffer() + m.sendInPlace, m.recvBuffer() + m.recvInPlace
	}
	return m.sendBuffer(), m.recvBuffer()
}

// placed repeats regions over the first slots of a buffer, each slot with its own data.
func (m *measurement) placed(regions []backend.Region, buffer, slots int64) []backend.Region {
	const wordsPerRound = 997
	all := make([]backend.Region, 0, int(slots)*len(regions))
	for slot := range slots {
		for _, r := range regions {
			r.Offset += buffer + slot*m.stride
			r.TileOffset += (m.round + slot) * wordsPerRound
			all = append(all, r)
		}
	}
	return all
}

// fill starts a new round in the first slots. Inputs come last, since in place
// they overlap the outputs.
func (m *measurement) fill(inPlace bool, slots int64) error {
	m.round += m.slots
	send, recv := m.buffers(inPlace)
	if err := m.backend.Fill(pattern.Poison, m.placed(m.outputs, recv, slots)); err != nil {
		return err
	}
	return m.backend.Fill(pattern.Input, m.placed(m.inputs, send, slots))
}

// A loop is calls launched back to back.
type loop struct {
	inPlace bool
	calls   int
	// markEvery is after how many calls to have a sign of progress; 0 for none.
	markEvery int
	stopwatch backend.Stopwatch // may be nil
}

func (m *measurement) enqueue(l loop) error {
	send, recv := m.buffers(l.inPlace)
	var shift int64
	for i := 1; i <= l.calls; i++ {
		if l.stopwatch != nil {
			if err := l.stopwatch.Stamp(); err != nil {
				return err
			}
		}
		if err := m.launch(send+shift, recv+shift); err != nil {
			return err
		}
		if shift += m.stride; shift == m.slots*m.stride {
			shift = 0
		}
		if err := m.called(i, l); err != nil {
			return err
		}
	}
	if l.stopwatch != nil {
		return l.stopwatch.Stamp()
	}
	return nil
}

// called notes that the loop's i'th launch has returned.
func (m *measurement) called(i int, l loop) error {
	m.tracker.Called()
	if l.markEvery > 0 && i >= l.markEvery && i < l.calls && i%l.markEvery == 0 {
		return m.backend.Mark()
	}
	return nil
}

func (m *measurement) run(l loop) error {
	if err := m.enqueue(l); err != nil {
		return err
	}
	return m.wait()
}

// timeLoop runs a loop after a barrier, and returns the microseconds for one call.
func (m *measurement) timeLoop(l loop) (float64, error) {
	if err := m.barrier(); err != nil {
		return 0, err
	}
	start := time.Now()
	err := m.run(l)
	return microseconds(time.Since(start), l.calls), err
}

// timeGraph does the same with a loop that is captured first, and then launched several times.
func (m *measurement) timeGraph(l loop, launches int) (float64, error) {
	graph, err := m.backend.Capture(func() error { return m.enqueue(loop{inPlace: l.inPlace, calls: l.calls}) })
	if err != nil {
		return 0, err
	}
	if err := m.barrier(); err != nil {
		return 0, err
	}
	replay := loop{calls: launches, markEvery: 1 + l.markEvery/l.calls}
	start := time.Now()
	for i := 1; i <= launches; i++ {
		if err := graph.Launch(); err != nil {
			return 0, err
		}
		if err := m.called(i, replay); err != nil {
			return 0, err
		}
	}
	if err := m.wait(); err != nil {
		return 0, err
	}
	return microseconds(time.Since(start), l.calls*launches), graph.Release()
}

func microseconds(total time.Duration, calls int) float64 {
	return float64(total.Nanoseconds()) / 1e3 / float64(calls)
}

func (m *measurement) warmUp() error {
	m.tracker.Enter(schemas.PhaseWarmup, m.requested)
	return m.run(loop{calls: m.resolved.Warmups, markEvery: 1})
}

// rehearse makes the untimed call before a timed loop. From its time it picks
// how often to mark progress: so seldom that fast loops get no mark at all.
func (m *measurement) rehearse(inPlace bool, slots int64) (markEvery int, err error) {
	const markInterval = 50 * time.Millisecond
	m.tracker.Enter(schemas.PhaseWarmup, m.requested)
	if err := m.fill(inPlace, slots); err != nil {
		return 0, err
	}
	start := time.Now()
	err = m.run(loop{inPlace: inPlace, calls: 1})
	return 1 + int(markInterval/(time.Since(start)+1)), err
}

func (m *measurement) timed(inPlace bool, markEvery int) (sample Sample, err error) {
	m.tracker.Enter(schemas.PhaseTimed, m.requested)
	sample = Sample{Rank: m.worldRank, Size: m.requested, InPlace: inPlace}
	l := loop{inPlace: inPlace, calls: m.resolved.Iterations, markEvery: markEvery}
	if m.resolved.GraphLaunches > 0 {
		sample.Microseconds, err = m.timeGraph(l, m.resolved.GraphLaunches)
		return sample, err
	}
	if m.resolved.PerIteration {
		if l.stopwatch, err = m.backend.Stopwatch(l.calls); err != nil {
			return sample, err
		}
	}
	if sample.Microseconds, err = m.timeLoop(l); err == nil && l.stopwatch != nil {
		sample.Laps, err = l.stopwatch.Laps()
	}
	return sample, err
}

// check compares the outputs in the first slots, and adds what it finds to the sample.
func (m *measurement) check(sample *Sample, slots int64) error {
	m.tracker.Enter(schemas.PhaseCheck, m.requested)
	_, recv := m.buffers(sample.InPlace)
	outputs := m.placed(m.outputs, recv, slots)
	mismatch, err := m.backend.Compare(outputs)
	if err != nil {
		return err
	}
	for _, r := range outputs {
		sample.Compared += r.Bytes
	}
	if sample.Wrong == 0 && mismatch.Count > 0 {
		sample.FirstWrong = (mismatch.Offset - recv) % m.stride
	}
	sample.Wrong += mismatch.Count
	return nil
}

// checkCalls makes untimed calls, each on fresh data, and checks each. It goes on
// after wrong data, since the other ranks do.
func (m *measurement) checkCalls(sample *Sample, calls int) error {
	for range calls {
		m.tracker.Enter(schemas.PhaseCheck, m.requested)
		err := m.fill(sample.InPlace, 1)
		if err != nil {
			return err
		}
		// A checked call takes the same way as the timed ones.
		if one := (loop{inPlace: sample.InPlace, calls: 1}); m.resolved.GraphLaunches > 0 {
			_, err = m.timeGraph(one, 1)
		} else {
			err = m.run(one)
		}
		if err != nil {
			return err
		}
		if err := m.check(sample, 1); err != nil {
			return err
		}
	}
	return nil
}

// outOfPlace checks what the timed calls themselves wrote.
func (m *measurement) outOfPlace() (Sample, error) {
	markEvery, err := m.rehearse(false, m.slots)
	if err != nil {
		return Sample{}, err
	}
	// What the rehearsal wrote must not stand in for the first timed call.
	if err := m.backend.Fill(pattern.Poison, m.placed(m.outputs, m.recvBuffer(), 1)); err != nil {
		return Sample{}, err
	}
	sample, err := m.timed(false, markEvery)
	if err != nil || m.resolved.SkipDataCheck {
		return sample, err
	}
	if err := m.check(&sample, m.slots); err != nil {
		return Sample{}, err
	}
	err = m.checkCalls(&sample, m.resolved.ExtraChecks)
	return sample, err
}

// inPlace checks a separate call, since timed calls feed on each other's results.
func (m *measurement) inPlace() (Sample, error) {
	markEvery, err := m.rehearse(true, 1)
	if err != nil {
		return Sample{}, err
	}
	sample, err := m.timed(true, markEvery)
	if err != nil || m.resolved.SkipDataCheck || !m.call.Collective.CheckableInPlace() {
		return sample, err
	}
	err = m.checkCalls(&sample, 1+m.resolved.ExtraChecks)
	return sample, err
}
