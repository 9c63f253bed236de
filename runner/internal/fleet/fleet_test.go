package fleet_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"muster/runner/internal/fleet"
	"muster/runner/internal/launch"
	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/simulate"
	"muster/runner/internal/wire"
	"muster/schemas"
)

const (
	heartbeat       = 10 * time.Second
	initTimeout     = 2 * time.Minute
	progressTimeout = time.Minute
)

var (
	initLimit = fleet.Limit{Phase: schemas.PhaseInit, Timeout: schemas.Duration(initTimeout), Setting: "timeouts.init"}
	runLimit  = fleet.Limit{Phase: schemas.PhaseWarmup, Timeout: schemas.Duration(progressTimeout), Setting: "timeouts.progress", WhileAdvancing: true}
)

// withFleet runs a test in simulated time, on configured nodes named n0, n1 and so on.
func withFleet(t *testing.T, nodes int, launcher *simulate.Launcher, test func(*testing.T, context.Context, *fleet.Fleet)) (unclean []fleet.Unclean) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		options := fleet.Options{Launcher: launcher, Cancel: cancel, Log: func(string, []string) {}}
		options.Timeouts = schemas.Timeouts{
			Connect: initLimit.Timeout, Init: initLimit.Timeout, Progress: runLimit.Timeout, Heartbeat: schemas.Duration(heartbeat),
		}
		for i := range nodes {
			options.Nodes = append(options.Nodes, schemas.Node{Name: fmt.Sprint("n", i)})
		}
		must(t, launcher.Open(ctx, options.Nodes))
		defer launcher.Close()
		f := fleet.Start(ctx, options)
		defer func() { unclean = f.Shutdown(ctx) }()
		_, err := fleet.CallEach(ctx, f, lifecycle.Configure, fleet.Same(lifecycle.NodeSetup{}), initLimit, nil)
		must(t, err)
		test(t, ctx, f)
	})
	return unclean
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ranks(f *fleet.Fleet, perNode int) fleet.Requests[lifecycle.RankSetup] {
	return func(place int, _ *fleet.Node) *lifecycle.RankSetup {
		options := backend.Options{Rank: place * perNode, Ranks: len(f.Nodes) * perNode}
		return &lifecycle.RankSetup{Options: options, Needs: lifecycle.NeedsLibrary, Count: perNode}
	}
}

// measure runs a job of one size on fresh ranks, and wants two samples from each rank, on its own node.
func measure(ctx context.Context, f *fleet.Fleet, perNode int) error {
	if _, err := fleet.CallAll(ctx, f, lifecycle.Spawn, ranks(f, perNode), initLimit, nil); err != nil {
		return err
	}
	if _, err := fleet.CallAll(ctx, f, lifecycle.Join, fleet.Same(backend.Rendezvous{}), initLimit, nil); err != nil {
		return err
	}
	samples := 0
	job := bench.Job{Case: schemas.Resolved{Sizes: []schemas.Size{1024}}}
	replies, err := fleet.CallAll(ctx, f, bench.Work, fleet.Same(job), runLimit, func(n *fleet.Node, sample bench.Sample) {
		if f.Nodes[sample.Rank/perNode] == n {
			samples++
		}
	})
	if err == nil && (samples != 2*perNode*len(f.Nodes) || len(replies[len(replies)-1].Results) != perNode) {
		return fmt.Errorf("got %d samples and the replies %+v", samples, replies)
	}
	return err
}

func faulty(verb wire.Verb, fault simulate.Fault) simulate.Node {
	return simulate.Node{Faults: map[wire.Verb]simulate.Fault{verb: fault}}
}

type nodes = map[string]simulate.Node

func TestAFailureNamesItsCauseInTime(t *testing.T) {
	victim := faulty(wire.Run, simulate.PeerError)
	hang := faulty(wire.Run, simulate.Hang)
	silent := faulty(wire.Run, simulate.Silence)
	for name, test := range map[string]struct {
		nodes nodes
		// want is the kind and the start of the failure's text.
		want  string
		after time.Duration
	}{
		"crash":          {nodes{"n0": victim, "n1": faulty(wire.Run, simulate.Crash)}, "crash node n1, rank 3, phase timed: the process crashed", 0},
		"error":          {nodes{"n0": victim, "n1": faulty(wire.Run, simulate.Error)}, "error node n1, rank 3, phase timed: a simulated error", 0},
		"hang in init":   {nodes{"n1": faulty(wire.Join, simulate.Hang)}, "stall node n1, rank 3, phase init: not done within", initTimeout},
		"hang in a call": {nodes{"n1": hang}, "stall node n1, rank 3, phase timed: no rank got any further", progressTimeout},
		"two hang":       {nodes{"n0": hang, "n1": hang}, "stall phase timed: no rank got any further", progressTimeout},
		"only victims":   {nodes{"n0": victim, "n1": victim}, "error phase timed: a simulated error", 0},
		"silence":        {nodes{"n1": silent}, "node_lost node n1, phase timed: no sign of life", heartbeat},
		"all silent":     {nodes{"n0": silent, "n1": silent, "n2": silent}, "node_lost phase warmup: every node fell silent", heartbeat},
		"worker dies":    {nodes{"n0": victim, "n1": faulty(wire.Run, simulate.Die)}, "crash node n1, phase timed: the worker or its connection ended", 0},
		"dead at launch": {nodes{"n1": {DeadAtLaunch: true}}, "crash node n1, phase", 0},
		"launch error":   {nodes{"n1": {LaunchError: errors.New("no route")}}, "error node n1, phase connect: no route", 0},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 3, &simulate.Launcher{Nodes: test.nodes}, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
				start := time.Now()
				err := measure(ctx, f, 2)
				failure := cmp.Or(fleet.FailureOf(err), &schemas.Failure{})
				if got := fmt.Sprint(failure.Kind, " ", failure); !strings.HasPrefix(got, test.want) {
					t.Errorf("got %q (%v), want %q", got, err, test.want)
				}
				if took := time.Since(start); took < test.after || took > test.after+time.Second {
					t.Errorf("it took %v, want %v", took, test.after)
				}
			})
		})
	}
}

func TestWorkThatAdvancesMayTakeAnyTime(t *testing.T) {
	withFleet(t, 2, &simulate.Launcher{WorkTime: 5 * progressTimeout}, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
		must(t, measure(ctx, f, 1))
	})
}

func TestAStuckWorkerIsGivenUp(t *testing.T) {
	launcher := &simulate.Launcher{Nodes: nodes{"n1": faulty(wire.Run, simulate.Stuck)}}
	withFleet(t, 2, launcher, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
		err := measure(ctx, f, 1)
		if loss := f.Loss(); fleet.FailureOf(err) == nil || loss == nil || !strings.HasPrefix(loss.String(), "node n1, phase warmup: the worker is stuck") {
			t.Errorf("got %v and the loss %v", err, loss)
		}
	})
}

func TestAFailureSpoilsOnlyItsOwnUnit(t *testing.T) {
	launcher := &simulate.Launcher{WorkTime: time.Second, Nodes: nodes{"n1": faulty(wire.Run, simulate.Die)}}
	launcher.OnCall = func(call simulate.Call) simulate.Fault {
		if call.Verb == wire.Run && call.Number == 1 {
			return map[string]simulate.Fault{"n2": simulate.Hang, "n12": simulate.Crash}[call.Node]
		}
		return simulate.NoFault
	}
	withFleet(t, 16, launcher, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
		start := time.Now()
		f.RunGroups([][]*fleet.Node{f.Nodes[:8], f.Nodes[8:]}, func(_ int, half *fleet.Fleet) {
			half.RunGroups([][]*fleet.Node{half.Nodes[:2], half.Nodes[2:4], half.Nodes[4:]}, func(index int, unit *fleet.Fleet) {
				err := measure(ctx, unit, index+1)
				want := map[string]string{"n0": "node n1,", "n2": "node n2, rank 1,", "n12": "node n12, rank 2,"}[unit.Nodes[0].Name]
				if want == "" && (err != nil || time.Since(start) != time.Second) || want != "" && !strings.HasPrefix(fmt.Sprint(err), want) {
					t.Errorf("the unit of %s got %v after %v", unit.Nodes[0].Name, err, time.Since(start))
				}
			})
		})
		must(t, measure(ctx, f.Subset(append(f.Nodes[2:16:16], f.Nodes[0])), 4))
		if err := measure(ctx, f, 1); !strings.HasPrefix(fmt.Sprint(err), "node n1,") {
			t.Errorf("a call with the dead node got %v", err)
		}
	})
}

func TestCallEachKeepsTheRanksOfHealthyNodes(t *testing.T) {
	launcher := &simulate.Launcher{Nodes: nodes{"n0": faulty(wire.Spawn, simulate.Hang), "n2": {DeadAtLaunch: true}}}
	withFleet(t, 3, launcher, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
		replies, err := fleet.CallEach(ctx, f, lifecycle.Spawn, ranks(f, 2), initLimit, nil)
		must(t, err)
		for place, reply := range replies {
			if healthy := place == 1; healthy != (reply.Failure == nil) || healthy != (len(reply.Results) == 2) {
				t.Errorf("node %d got %+v", place, reply)
			}
		}
		_, err = fleet.CallAll(ctx, f.Subset(f.Nodes[1:2]), lifecycle.Join, fleet.Same(backend.Rendezvous{}), initLimit, nil)
		must(t, err)
	})
}

func TestACancelledCallReturnsTheCauseAndLeavesItsNodesUsable(t *testing.T) {
	withFleet(t, 2, &simulate.Launcher{WorkTime: time.Minute}, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
		cause := errors.New("the stage is over")
		short, cancel := context.WithTimeoutCause(ctx, time.Second, cause)
		defer cancel()
		start := time.Now()
		if err := measure(short, f, 1); !errors.Is(err, cause) {
			t.Errorf("got %v", err)
		}
		must(t, measure(ctx, f, 2))
		if took := time.Since(start); took != time.Second+time.Minute {
			t.Errorf("it took %v, so the cancelled work went on", took)
		}
	})
}

func TestNoNodeIsBlamedWhenTheNodesWereTakenAway(t *testing.T) {
	launcher := &simulate.Launcher{Nodes: nodes{"n1": faulty(wire.Run, simulate.Die)}}
	withFleet(t, 2, launcher, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
		launcher.Revoke(launch.Revocation{Reason: "the job was cancelled"})
		err := measure(ctx, f, 1)
		if _, revoked := errors.AsType[*fleet.Revoked](err); !revoked || !errors.Is(context.Cause(ctx), err) || f.Loss() != nil {
			t.Errorf("got %v, the cause %v and the loss %v", err, context.Cause(ctx), f.Loss())
		}
	})
}

func TestOnlyALongRecentSuspensionExcusesALoss(t *testing.T) {
	for name, test := range map[string]struct {
		pause, lossAfter time.Duration
		excused          bool
	}{
		"long":     {heartbeat, time.Second, true},
		"short":    {heartbeat / 2, time.Second, false},
		"long ago": {heartbeat, 2 * initTimeout, false},
	} {
		t.Run(name, func(t *testing.T) {
			launcher := &simulate.Launcher{}
			var pause func()
			launcher.OnCall = func(call simulate.Call) simulate.Fault {
				if call.Verb != wire.Hello {
					return simulate.NoFault
				}
				pause()
				time.Sleep(test.lossAfter)
				return simulate.Die
			}
			withFleet(t, 1, launcher, func(t *testing.T, ctx context.Context, f *fleet.Fleet) {
				pause = func() { f.Suspend(test.pause) }
				_, err := fleet.CallAll(ctx, f, lifecycle.Hello, fleet.Same(wire.None{}), fleet.Limit{Timeout: schemas.Duration(time.Hour)}, nil)
				_, suspended := errors.AsType[*fleet.Suspended](err)
				if suspended != test.excused || (fleet.FailureOf(err) == nil) != test.excused {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestShutdownTellsWhichNodesAreNotClean(t *testing.T) {
	launcher := &simulate.Launcher{Nodes: nodes{
		"n0": {Leftover: "process 7 does not end"}, "n1": faulty(wire.Run, simulate.Silence), "n2": faulty(wire.Run, simulate.Die),
	}}
	unclean := withFleet(t, 4, launcher, func(_ *testing.T, ctx context.Context, f *fleet.Fleet) { _ = measure(ctx, f, 1) })
	if len(unclean) != 2 || unclean[0].Reason != "process 7 does not end" || unclean[0].Unconfirmed || !unclean[1].Unconfirmed {
		t.Errorf("got %+v", unclean)
	}
}
