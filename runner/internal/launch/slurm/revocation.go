package slurm

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// controllerTimeout bounds a question to the controller. After one has timed out, none is
	// asked for controllerPause, so that the run does not wait again for each of a thousand nodes.
	controllerTimeout = 2 * time.Second
	controllerPause   = 10 * time.Second
	// signalSpread is the longest time between the signals that Slurm sends to two nodes.
	signalSpread = time.Second
)

// A revocationWatch finds out whether Slurm is taking the job's nodes away.
type revocationWatch struct {
	jobID string
	nodes int
	// ending asks the controller how the job is ending, and is empty if it goes on.
	ending func(context.Context) string
	// signals receives one value for each worker that is sent SIGTERM or SIGINT.
	signals chan struct{}

	mutex      sync.Mutex
	found      string
	askedAt    time.Time
	timedOutAt time.Time
}

func newRevocationWatch(jobID string, nodes int, ending func(context.Context) string) *revocationWatch {
	return &revocationWatch{jobID: jobID, nodes: nodes, ending: ending, signals: make(chan struct{}, nodes)}
}

func (w *revocationWatch) noteSignal() {
	select {
	case w.signals <- struct{}{}:
	default:
	}
}

// reason says why the run has lost its nodes, or is empty if it has not.
func (w *revocationWatch) reason() string {
	called := time.Now()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	// Callers that waited for the lock share the answer to a question that was asked meanwhile.
	if w.found != "" || w.askedAt.After(called) {
		return w.found
	}
	w.askedAt = time.Now()
	w.found = w.askController()
	if w.found == "" && w.workersWereSignalled() {
		w.found = fmt.Sprintf("the workers of the Slurm job %s were told to end by a signal", w.jobID)
	}
	return w.found
}

// askController relies on the controller to change a job's state before it signals any process.
func (w *revocationWatch) askController() string {
	if time.Since(w.timedOutAt) < controllerPause {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), controllerTimeout)
	defer cancel()
	if ending := w.ending(ctx); ending != "" {
		return fmt.Sprintf("Slurm is ending the job %s (%s)", w.jobID, ending)
	}
	if ctx.Err() != nil {
		w.timedOutAt = time.Now()
	}
	return ""
}

// workersWereSignalled covers a controller that is too busy to answer, and the signals of
// preemption and of `scancel --signal`, which leave the job running. A signal to only one
// worker of several is a failure of that node.
func (w *revocationWatch) workersWereSignalled() bool {
	if len(w.signals) == 0 {
		return false
	}
	timeout := time.After(signalSpread)
	for range min(2, w.nodes) {
		select {
		case <-w.signals:
		case <-timeout:
			return false
		}
	}
	return true
}
