package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"muster/runner/internal/wire"
	"muster/schemas"
)

const (
	exitTimeout = time.Minute
	// A sweep through a busy scheduler takes its time.
	sweepTimeout = 10 * time.Second
	// Together these two keep an interrupt within 5 seconds.
	hurriedExit  = 2 * time.Second
	hurriedSweep = 2 * time.Second
)

// Unclean says why a node cannot be said to be free of the run's processes.
type Unclean struct {
	Node   *Node
	Reason string
	// Unconfirmed says that the clean-up could not be verified, rather than that a process was seen to stay.
	Unconfirmed bool
}

// Shutdown ends the workers, in a hurry once ctx has ended. It must be called on the fleet
// that Start returned, when no call is under way. The result is in the order of the nodes.
func (f *Fleet) Shutdown(ctx context.Context) []Unclean {
	defer f.end()
	f.shuttingDown.Store(true)
	f.askToExit(ctx)

	sweepCtx, cancel := f.outlast(ctx, sweepTimeout, hurriedSweep)
	defer cancel()
	results := make([]Unclean, len(f.Nodes))
	var sweeps sync.WaitGroup
	for i, n := range f.Nodes {
		if n.link != nil {
			sweeps.Go(func() { results[i] = n.close(sweepCtx) })
		}
	}
	sweeps.Wait()
	return slices.DeleteFunc(results, func(result Unclean) bool { return result.Reason == "" })
}

func (f *Fleet) askToExit(ctx context.Context) {
	ctx, cancel := f.outlast(ctx, exitTimeout, hurriedExit)
	defer cancel()
	c := f.newCall(Limit{Phase: schemas.PhaseTeardown, Timeout: schemas.Duration(exitTimeout)})
	defer c.detach()
	c.attach()
	c.askAll(wire.Exit, f.Nodes)
	c.wait(ctx, c.limit, c.answered)
}

// close sweeps the node unless its worker has cleaned up by itself.
func (n *Node) close(ctx context.Context) Unclean {
	defer n.link.Close()
	n.mutex.Lock()
	exit := n.exit
	n.mutex.Unlock()
	if exit != nil {
		return Unclean{Node: n, Reason: strings.Join(exit.Leftovers, ", ")}
	}
	if n.link.Sweep(ctx) == nil {
		return Unclean{}
	}
	const format = "clean-up is unconfirmed; if the node still runs, its worker and ranks end by themselves %v after the last heartbeat"
	return Unclean{Node: n, Reason: fmt.Sprintf(format, n.run.options.Timeouts.Heartbeat), Unconfirmed: true}
}

// outlast returns a context that ends after timeout of running time, or at the latest afterCtx after ctx has ended.
func (f *Fleet) outlast(ctx context.Context, timeout, afterCtx time.Duration) (context.Context, context.CancelFunc) {
	outlasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer cancel()
		deadline := f.clock.deadline(timeout)
		defer deadline.Stop()
		interrupted := ctx.Done()
		var hurried <-chan time.Time
		for {
			select {
			case <-interrupted:
				interrupted = nil
				hurried = time.After(afterCtx)
			case <-hurried:
				return
			case <-outlasting.Done():
				return
			case <-deadline.C:
				if deadline.passed() {
					return
				}
			}
		}
	}()
	return outlasting, cancel
}
