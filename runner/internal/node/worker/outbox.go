package worker

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"muster/runner/internal/redact"
	"muster/runner/internal/wire"
)

// The outbox is the only way to the runner. It never blocks, sends updates and log
// lines along with the next report, and takes the secrets out of all that it sends.
type outbox struct {
	redactor redact.Redactor

	mutex sync.Mutex
	// queue has the reports that are not yet written. The first stays in it while it is being written.
	queue []wire.Report
	// updates, which belong to the command updatesOf, and lines wait for the next report.
	updatesOf wire.ID
	updates   wire.Updates
	lines     []string
	dropped   int
	lastSent  time.Time

	// filled and emptied signal changes of the queue.
	filled, emptied chan struct{}
}

// newOutbox calls onBroken whenever it finds that nobody reads the reports any more.
func newOutbox(to io.Writer, onBroken func()) *outbox {
	o := &outbox{filled: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
	go o.write(to, onBroken)
	return o
}

func (o *outbox) write(to io.Writer, onBroken func()) {
	for range o.filled {
		for report := o.first(); report != nil; report = o.first() {
			err := wire.Write(to, redacted(*report, &o.redactor))
			if errors.Is(err, syscall.EPIPE) {
				onBroken()
			}
			o.dropFirst()
		}
		notify(o.emptied)
	}
}

// redacted covers every field of a report that can hold text. A test fails if the report gains another.
func redacted(report wire.Report, r *redact.Redactor) wire.Report {
	report.Results = slices.Clone(report.Results)
	for i, result := range report.Results {
		report.Results[i] = r.JSON(result)
	}
	report.Library = r.JSON(report.Library)
	report.Updates = r.JSON(report.Updates)
	report.Log = r.Lines(report.Log)
	if report.Fault != nil {
		fault := *report.Fault
		fault.Message = r.Text(fault.Message)
		report.Fault = &fault
	}
	if report.Exit != nil {
		report.Exit = &wire.ExitReport{Leftovers: r.Lines(report.Exit.Leftovers)}
	}
	return report
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// first returns a copy of the report that is next to be written, or nil.
func (o *outbox) first() *wire.Report {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if len(o.queue) == 0 {
		return nil
	}
	return new(o.queue[0])
}

func (o *outbox) dropFirst() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.queue = slices.Delete(o.queue, 0, 1)
}

// drain waits until all is written.
func (o *outbox) drain(timeout time.Duration) {
	over := time.After(timeout)
	for o.first() != nil {
		select {
		case <-o.emptied:
		case <-over:
			return
		}
	}
}

func (o *outbox) send(report wire.Report) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.enqueue(report)
}

func (o *outbox) enqueue(report wire.Report) {
	if len(o.updates) > 0 {
		report.UpdatesOf, report.Updates = o.updatesOf, o.updates
		o.updates = nil
	}
	// On a slow link the log waits, and then overflows, so that it does not hold up the signs of life.
	if len(o.queue) == 0 || report.Reply != 0 || report.Fault != nil || report.Exit != nil {
		if o.dropped > 0 {
			o.lines = append(o.lines, fmt.Sprintf("[muster dropped %d earlier lines, which came too fast]", o.dropped))
		}
		report.Log = o.lines
		o.lines, o.dropped = nil, 0
	}
	o.queue = append(o.queue, report)
	o.lastSent = time.Now()
	notify(o.filled)
}

// due reports whether something waits to be sent, or nothing has been sent for a while.
func (o *outbox) due(silence time.Duration) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return len(o.updates)+len(o.lines) > 0 || time.Since(o.lastSent) >= silence
}

func (o *outbox) addUpdates(of wire.ID, updates wire.Updates) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	// A report has the updates of only one command.
	if of != o.updatesOf && len(o.updates) > 0 {
		o.enqueue(wire.Report{})
	}
	o.updatesOf = of
	o.updates = o.updates.Append(updates)
}

func (o *outbox) log(line string) {
	const maxWaiting = 8192
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if len(o.lines) == maxWaiting {
		o.lines = slices.Delete(o.lines, 0, maxWaiting/2)
		o.dropped += maxWaiting / 2
	}
	o.lines = append(o.lines, line)
}
