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
	hurriedExit   = 2 * time.Second
	sweepPatience = 2 * time.Second
)

// Shutdown ends every worker, in a hurry once ctx has ended. It returns why
// some nodes cannot be said to be clean.
func (f *Fleet) Shutdown(ctx context.Context) map[*Node]string {
	defer f.end()
	patient, hurry := context.WithCancel(context.WithoutCancel(ctx))
	defer hurry()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(hurriedExit, hurry) })()
	replies, _ := f.ask(patient, Request{
		Phase: schemas.PhaseTeardown, Command: Same(wire.Command{Verb: wire.Exit}), Patience: schemas.Duration(time.Minute),
	}, false)

	var sweeps sync.WaitGroup
	sweepCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepPatience)
	defer cancel()
	problems := make([]string, len(f.Nodes))
	for i, n := range f.Nodes {
		if n.link == nil {
			continue
		}
		sweeps.Go(func() {
			defer n.link.Close()
			if replies[i].Reply == wire.Exit {
				problems[i] = strings.Join(replies[i].Leftovers, ", ")
			} else if n.link.Sweep(sweepCtx) != nil {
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
