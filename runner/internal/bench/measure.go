package bench

import (
	"time"

	"muster/runner/internal/backend"
	"muster/runner/internal/pattern"
	"muster/schemas"
)

// A measurement is the work at one size. As in nccl-tests, successive calls go
// round the slots that the buffers have room for, so that caches do not flatter.
type measurement struct {
	*Bench
	layout
	job       Job
	requested schemas.Size
	launch    backend.Launch
	// stride is the distance between slots.
	stride, slots int64
}

// maxSlots bounds the tables of regions when there are very many iterations.
const maxSlots = 1024

func (b *Bench) measurement(job Job, requested schemas.Size) *measurement {
	m := &measurement{Bench: b, layout: newLayout(job, requested, b.rank, b.ranks), job: job, requested: requested}
	m.launch = b.backend.Prepare(m.call)
	m.stride = roundUp(max(m.size, 1), pattern.Word)
	m.slots = max(1, min(b.buffer/m.stride, int64(job.Iterations), maxSlots))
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
	const phasePerRound = 997
	all := make([]backend.Region, 0, int(slots)*len(regions))
	for slot := range slots {
		for _, r := range regions {
			r.Offset += buffer + slot*m.stride
			r.Phase += (m.round + slot) * phasePerRound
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

// run launches calls back to back and waits for them, with a sign of progress after every so many.
func (m *measurement) run(inPlace bool, calls, markEvery int) error {
	send, recv := m.buffers(inPlace)
	for i := range calls {
		shift := int64(i) % m.slots * m.stride
		if err := m.launch(send+shift, recv+shift); err != nil {
			return err
		}
		m.tracker.Called()
		if (i+1)%markEvery == 0 && i+1 < calls {
			if err := m.backend.Mark(); err != nil {
				return err
			}
		}
	}
	return m.wait()
}

func (m *measurement) warmUp() error {
	m.tracker.Enter(schemas.PhaseWarmup, m.requested)
	return m.run(false, m.job.Warmups, 1)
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
	err = m.run(inPlace, 1, 1)
	return 1 + int(markInterval/(time.Since(start)+1)), err
}

func (m *measurement) timed(inPlace bool, markEvery int) (Sample, error) {
	m.tracker.Enter(schemas.PhaseTimed, m.requested)
	if err := m.barrier(); err != nil {
		return Sample{}, err
	}
	start := time.Now()
	err := m.run(inPlace, m.job.Iterations, markEvery)
	microseconds := float64(time.Since(start).Nanoseconds()) / 1e3 / float64(m.job.Iterations)
	return Sample{Rank: m.rank, Size: m.requested, InPlace: inPlace, Microseconds: microseconds}, err
}

// check compares the outputs in the first slots.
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
	if sample.Wrong = mismatch.Count; sample.Wrong > 0 {
		sample.FirstWrong = (mismatch.Offset - recv) % m.stride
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
	if err != nil {
		return Sample{}, err
	}
	err = m.check(&sample, m.slots)
	return sample, err
}

// inPlace checks a separate call, since timed calls feed on each other's results.
func (m *measurement) inPlace() (Sample, error) {
	markEvery, err := m.rehearse(true, 1)
	if err != nil {
		return Sample{}, err
	}
	sample, err := m.timed(true, markEvery)
	if err != nil || !m.job.Collective.CheckableInPlace() {
		return sample, err
	}
	m.tracker.Enter(schemas.PhaseCheck, m.requested)
	if err := m.fill(true, 1); err != nil {
		return Sample{}, err
	}
	if err := m.run(true, 1, 1); err != nil {
		return Sample{}, err
	}
	err = m.check(&sample, 1)
	return sample, err
}
