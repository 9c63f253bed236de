package fleet

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"muster/runner/internal/wire"
	"muster/schemas"
)

// Together these keep an interrupt within 5 seconds.
const (
	hurriedExit  = 2 * time.Second
	hurriedSweep = 2 * time.Second
)

// patience returns a context that outlasts ctx, but only by so much.
func patience(ctx context.Context, longest, afterCtx time.Duration) (context.Context, context.CancelFunc) {
	patient, hurry := context.WithTimeout(context.WithoutCancel(ctx), longest)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(afterCtx, hurry) })
	return patient, func() {
		stop()
		hurry()
	}
}

// Shutdown ends every worker, in a hurry once ctx has ended. It returns why
// some nodes cannot be said to be clean.
func (f *Fleet) Shutdown(ctx context.Context) map[*Node]string {
	defer f.end()
	exitCtx, cancel := patience(ctx, time.Minute, hurriedExit)
	defer cancel()
	f.ask(exitCtx, Request{Phase: schemas.PhaseTeardown, Command: Same(wire.Command{Verb: wire.Exit}), Patience: schemas.Duration(time.Minute)}, false)

	var sweeps sync.WaitGroup
	// A sweep through a busy scheduler takes its time.
	sweepCtx, cancel := patience(ctx, 10*time.Second, hurriedSweep)
	defer cancel()
	problems := make([]string, len(f.Nodes))
	for i, n := range f.Nodes {
		if n.link == nil {
			continue
		}
		sweeps.Go(func() {
			defer n.link.Close()
			if n.farewell != nil {
				problems[i] = strings.Join(n.farewell.Leftovers, ", ")
			} else if n.link.Sweep(sweepCtx) != nil {
				n.Unconfirmed = true
				problems[i] = fmt.Sprintf("clean-up is unconfirmed; if the node still runs, its worker and ranks end by themselves %v after the last heartbeat", f.timeouts.Heartbeat)
			}
		})
	}
	sweeps.Wait()

	unclean := map[*Node]string{}
	for i, problem := range problems {
		if problem != "" {
			unclean[f.Nodes[i]] = problem
		}
	}
	return unclean
}
