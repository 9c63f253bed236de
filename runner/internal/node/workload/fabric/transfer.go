package fabric

import (
	"fmt"
	"math"
	"slices"
	"time"

	"muster/runner/internal/node/verbs"
	"muster/runner/internal/stats"
)

// A transfer is an end's work in one test. Its loops allocate nothing.
type transfer struct {
	*end
	start time.Time
	// now is the time of the last poll, lastNews that of the last completion, and all count from start.
	now, lastNews, deadline time.Duration
	// spin is how long to poll in vain before sleeping between polls.
	spin time.Duration
}

func (e *end) run(role Role) (moved Moved, err error) {
	t := &transfer{end: e, start: time.Now(), deadline: e.Timeout, spin: time.Millisecond}
	if err := t.exchangeMarks(1); err != nil {
		return moved, fmt.Errorf("not even an empty message got through: %w", err)
	}
	t.start = time.Now()
	t.now = 0
	t.lastNews = 0
	t.deadline = e.Duration + e.Timeout
	if e.Latency {
		t.spin = 20 * time.Millisecond
	}

	switch {
	case role.Active && e.Latency:
		moved, err = t.measureLatency()
	case role.Active:
		moved, err = t.measureBandwidth()
	case e.Latency && e.takesReceives():
		err = t.answer()
	case !e.takesReceives():
		t.spin = 0 // The NIC does all the work.
	}
	if err == nil {
		err = t.exchangeMarks(2)
	}
	if err != nil {
		return moved, fmt.Errorf("with messages of %v: %w", e.Size, err)
	}
	moved.Posted = int64(e.completed * e.size)
	moved.Compared, err = e.compare()
	return moved, err
}

// exchangeMarks returns once this end's mark has arrived, and so many of the peer's.
func (t *transfer) exchangeMarks(count int) error {
	if err := t.postMarks(); err != nil {
		return err
	}
	for i := range t.lanes {
		for t.marksPending > 0 || t.lanes[i].peerMarks < count {
			if err := t.poll(); err != nil {
				return err
			}
		}
	}
	return nil
}

// poll takes in what has completed, and fails once the deadline has passed.
func (t *transfer) poll() error {
	completions, err := t.queue.Poll()
	if err != nil {
		return err
	}
	t.now = time.Since(t.start)
	for i := range completions {
		if err := t.take(&completions[i]); err != nil {
			return err
		}
	}
	switch {
	case len(completions) > 0:
		t.lastNews = t.now
	case t.now > t.deadline:
		return fmt.Errorf("no answer within %v (fabric.timeout)", t.Timeout)
	case t.now-t.lastNews > t.spin:
		// No healthy NIC is silent for so long, and a soft one needs the CPU.
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (t *transfer) take(c *verbs.Completion) error {
	l := &t.lanes[c.ID>>32]
	count := int(uint32(c.ID))
	switch {
	case count == idOfMark:
		t.marksPending--
	case count != idOfReceive:
		l.completed += count
		t.completed += count
	case c.Bytes == 0:
		l.peerMarks++
		l.peerPosted = c.Immediate
	case int(c.Bytes) != t.size:
		return fmt.Errorf("%w: a message of %d bytes", errWrongData, c.Bytes)
	default:
		l.received++
		if l.received%batch == 0 {
			return l.postReceives(batch)
		}
	}
	return nil
}

// window is how many messages a queue pair may have in flight. It reaches the full depth within
// microseconds on a NIC, and keeps a link that crawls from being handed minutes of work.
func (t *transfer) window() int {
	const backlog = 250 * time.Millisecond
	affordable := float64(t.completed) * float64(backlog) / float64(max(t.now, 1)) / float64(len(t.lanes))
	return int(min(max(affordable, leastWindow), float64(leastWindow+t.completed), sendDepth))
}

// measureBandwidth counts the payload from the first post to the last completion.
func (t *transfer) measureBandwidth() (Moved, error) {
	var posted, firstHalf int
	var halfTime time.Duration
	for posted == 0 || t.now < t.Duration {
		window := t.window()
		for i := range t.lanes {
			l := &t.lanes[i]
			// Waiting for room for several keeps the batches from breaking up into single requests.
			count := min(batch, max(1, window/4))
			if l.posted-l.completed+count > window {
				continue
			}
			if err := l.post(count); err != nil {
				return Moved{}, err
			}
			posted += count
		}
		if err := t.poll(); err != nil {
			return Moved{}, err
		}
		if t.now <= t.Duration/2 && t.completed > firstHalf {
			firstHalf = t.completed
			halfTime = t.now
		}
	}
	for t.completed < posted {
		if err := t.poll(); err != nil {
			return Moved{}, err
		}
	}

	gbps := func(messages int, took time.Duration) float64 { return 8 * float64(messages*t.size) / float64(took) }
	whole := gbps(posted, t.now)
	if firstHalf == 0 || firstHalf == posted {
		return Moved{Figure: whole, Halves: [2]float64{whole, whole}}, nil
	}
	return Moved{Figure: whole, Halves: [2]float64{gbps(firstHalf, halfTime), gbps(posted-firstHalf, t.now-halfTime)}}, nil
}

// measureLatency takes the time before each post. A read is a round trip by itself. The
// peer answers a write or a send with one of its own, so that half the time counts.
func (t *transfer) measureLatency() (Moved, error) {
	const leastSamples, mostSamples = 8, 10_000
	l := &t.lanes[0]
	answers, share := &l.received, 0.5
	if t.Operation == Read {
		answers, share = &l.completed, 1
	}
	samples := make([]float64, 0, mostSamples)
	for len(samples) < leastSamples || len(samples) < mostSamples && t.now < t.Duration {
		before := t.now
		if err := l.post(1); err != nil {
			return Moved{}, err
		}
		for *answers < l.posted || l.posted-l.completed == sendDepth {
			if err := t.poll(); err != nil {
				return Moved{}, err
			}
		}
		samples = append(samples, share*float64(t.now-before)/float64(time.Microsecond))
	}
	return summarize(samples), nil
}

// summarize follows perftest, which leaves the two longest samples out of the median
// and of the count that the percentile goes by. Unlike there, the maximum is the true one.
func summarize(samples []float64) Moved {
	half := len(samples) / 2
	halves := [2]float64{stats.Median(samples[:half]), stats.Median(samples[half:])}
	slices.Sort(samples)
	counted := len(samples) - 2
	return Moved{
		Figure: stats.MedianOfSorted(samples[:counted]), Halves: halves,
		P99: samples[int(math.Ceil(0.99*float64(counted)))], Max: samples[len(samples)-1],
	}
}

// answer returns each of the peer's messages with one of its own.
func (t *transfer) answer() error {
	l := &t.lanes[0]
	for l.peerMarks < marks {
		if l.posted < l.received && l.posted-l.completed < sendDepth {
			if err := l.post(1); err != nil {
				return err
			}
		}
		if err := t.poll(); err != nil {
			return err
		}
	}
	return nil
}

// compare checks the last message that has arrived in each slot, and returns how many bytes those have.
func (e *end) compare() (compared int64, err error) {
	for index := range e.lanes {
		l := &e.lanes[index]
		if e.takesReceives() && uint32(l.received) != l.peerPosted {
			return 0, fmt.Errorf("%w: %d messages, of %d that were sent", errWrongData, l.received, l.peerPosted)
		}
		arrived := int(l.peerPosted)
		if e.Operation == Read {
			arrived = l.completed
		}
		bytes := min(arrived, e.slots) * e.size
		if bytes == 0 {
			continue
		}
		if err := e.area.compare(e.target(index, 0), bytes, e.peer.Seed, e.source(index, 0)); err != nil {
			return 0, err
		}
		compared += int64(bytes)
	}
	return compared, nil
}
