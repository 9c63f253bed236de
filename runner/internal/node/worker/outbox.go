package worker

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// The outbox is the one way to the runner. It never blocks, sends samples and
// log lines along with the next report, and takes secrets out of all text.
type outbox struct {
	mutex    sync.Mutex
	queue    []wire.Report
	samples  []bench.Sample
	lines    []string
	dropped  int
	secrets  []string
	lastSent time.Time
	// wake and idle tell that the queue has been filled and emptied.
	wake, idle chan struct{}
}

func newOutbox(w io.Writer) *outbox {
	o := &outbox{wake: make(chan struct{}, 1), idle: make(chan struct{}, 1)}
	go func() {
		for range o.wake {
			for report, ok := o.next(false); ok; report, ok = o.next(true) {
				_ = wire.Write(w, report) // if the runner is gone, the deadman acts
			}
			notify(o.idle)
		}
	}()
	return o
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// next returns the head of the queue, after dropping the one just written.
func (o *outbox) next(written bool) (report wire.Report, ok bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if written {
		o.queue = slices.Delete(o.queue, 0, 1)
	}
	if len(o.queue) == 0 {
		return report, false
	}
	return o.queue[0], true
}

// drain waits until all is written.
func (o *outbox) drain(patience time.Duration) {
	timeout := time.After(patience)
	for _, busy := o.next(false); busy; _, busy = o.next(false) {
		select {
		case <-o.idle:
		case <-timeout:
			return
		}
	}
}

func (o *outbox) send(report wire.Report) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	report.Samples, o.samples = o.samples, nil
	// On a slow link the log waits, and then overflows, so as not to hold up signs of life.
	if len(o.queue) == 0 || report.Reply != wire.Beat || report.Fault != nil {
		if o.dropped > 0 {
			o.lines = append(o.lines, fmt.Sprintf("[muster dropped %d earlier lines, which came too fast]", o.dropped))
		}
		report.Log, o.lines, o.dropped = o.lines, nil, 0
	}
	if report.Fault != nil {
		report.Fault.Message = o.redact(report.Fault.Message)
	}
	if report.Node != nil {
		for name, value := range report.Node.Vars {
			report.Node.Vars[name] = o.redact(value)
		}
	}
	o.queue, o.lastSent = append(o.queue, report), time.Now()
	notify(o.wake)
}

// due reports whether there is something to send, or has been nothing for a while.
func (o *outbox) due(silence time.Duration) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return len(o.samples)+len(o.lines) > 0 || time.Since(o.lastSent) >= silence
}

func (o *outbox) addSamples(samples []bench.Sample) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.samples = append(o.samples, samples...)
}

func (o *outbox) log(line string) {
	const mostWaiting = 8192
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if len(o.lines) == mostWaiting {
		o.lines, o.dropped = slices.Delete(o.lines, 0, mostWaiting/2), o.dropped+mostWaiting/2
	}
	o.lines = append(o.lines, o.redact(line))
}

// hide keeps the values of secret-looking variables out of all later text.
func (o *outbox) hide(variables wire.Variables) {
	const shortest = 6 // hiding "1" would garble every line
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for name, value := range variables {
		for line := range strings.SplitSeq(value, "\n") {
			if name.Secret() && len(line) >= shortest && !slices.Contains(o.secrets, line) {
				o.secrets = append(o.secrets, line)
			}
		}
	}
	slices.SortFunc(o.secrets, func(a, b string) int { return len(b) - len(a) })
}

var assignment = regexp.MustCompile(`[A-Za-z_][A-Za-z0-9_]*=`)

// redact also cuts a line at the assignment of a secret whose value is not
// known, as when a script under `set -x` fails halfway.
func (o *outbox) redact(text string) string {
	for _, secret := range o.secrets {
		text = strings.ReplaceAll(text, secret, schemas.Redacted)
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		for _, at := range assignment.FindAllStringIndex(line, -1) {
			if schemas.Variable(line[at[0] : at[1]-1]).Secret() {
				lines[i] = line[:at[1]] + schemas.Redacted
				break
			}
		}
	}
	return strings.Join(lines, "\n")
}
