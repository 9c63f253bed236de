package audit

import (
	"context"
	"fmt"
	"time"

	"muster/runner/internal/node/probe"
)

const (
	// startTimeout allows for a driver that must first start eight GPUs, as NVIDIA's does without persistence mode.
	startTimeout = time.Minute
	// readTimeout is short, since the rest of an inspection matters most when a GPU hangs.
	readTimeout = 5 * time.Second
)

// A GPUWatch follows the counters of a node's GPUs. Its child process lives on between
// two looks, since starting NVML costs far more than reading. The zero value is ready to use.
type GPUWatch struct {
	command Command
	child   *reader
	// before is nil until the counters have been read once.
	before []probe.GPUReading
}

// Configure returns the GPUs' identities. With follow, [GPUWatch.Since] reports from now on, or
// goes on if it did so before. Without, no process stays, so that a site's own tool can reset a GPU.
func (w *GPUWatch) Configure(ctx context.Context, command Command, follow bool) ([]probe.GPUPart, error) {
	w.command = command
	parts, err := askWithin[[]probe.GPUPart](ctx, w, AskParts, startTimeout)
	switch {
	case !follow:
		w.Close()
	case err == nil && w.before == nil:
		w.before, err = askWithin[[]probe.GPUReading](ctx, w, AskCounters, startTimeout)
	}
	return parts, err
}

// Since reports what is new, and moves on. If a look fails, the next covers its time too.
func (w *GPUWatch) Since(ctx context.Context) probe.GPUHealth {
	if len(w.before) == 0 {
		return probe.GPUHealth{Problem: "no GPU can be read through sysfs or NVML"}
	}
	now, err := askWithin[[]probe.GPUReading](ctx, w, AskCounters, readTimeout)
	if err != nil {
		return probe.GPUHealth{Problem: err.Error()}
	}
	health := probe.CompareGPUs(w.before, now)
	w.before = now
	return health
}

// Close ends the child process, and forgets the counters.
func (w *GPUWatch) Close() {
	w.stopChild()
	w.before = nil
}

func (w *GPUWatch) stopChild() {
	if w.child != nil {
		w.child.stop()
		w.child = nil
	}
}

func askWithin[T any](ctx context.Context, w *GPUWatch, question Question, timeout time.Duration) (answer T, err error) {
	if w.child == nil {
		w.child, err = startReader(w.command)
		if err != nil {
			return answer, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the GPUs' driver did not answer within %v", timeout))
	defer cancel()
	answer, err = ask[T](ctx, w.child, question)
	if err != nil {
		w.stopChild()
	}
	return answer, err
}
