package slurm

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestRevocations(t *testing.T) {
	const bySignal = "the workers of the Slurm job 7 were told to end by a signal"
	for name, c := range map[string]struct {
		nodes, signals int
		ending, want   string
	}{
		"a running job":          {nodes: 4},
		"a job that is ending":   {nodes: 4, ending: "TIMEOUT", want: "Slurm is ending the job 7 (TIMEOUT)"},
		"a signal to one node":   {nodes: 4, signals: 1},
		"a signal to two nodes":  {nodes: 4, signals: 2, want: bySignal},
		"a signal to every node": {nodes: 1, signals: 1, want: bySignal},
	} {
		synctest.Test(t, func(t *testing.T) {
			watch := newRevocationWatch("7", c.nodes, func(context.Context) string { return c.ending })
			for range c.signals {
				watch.noteSignal()
			}
			for range 2 {
				if got := watch.reason(); got != c.want {
					t.Errorf("%s: got %q, want %q", name, got, c.want)
				}
			}
		})
	}
}

func TestASilentControllerIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watch := newRevocationWatch("7", 1000, func(ctx context.Context) string {
			<-ctx.Done()
			return ""
		})
		began := time.Now()
		for range 1000 {
			if reason := watch.reason(); reason != "" {
				t.Fatal(reason)
			}
		}
		if waited := time.Since(began); waited != controllerTimeout {
			t.Errorf("waited for %v", waited)
		}
	})
}
