package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/wire"
	"muster/schemas"
)

var (
	errNotConfigured = errors.New("the node's environment has not been set up")
	errNoRanks       = errors.New("the node has no ranks")
)

// handle carries out a request, and returns the reply.
func (w *worker) handle(r request) wire.Report {
	ranks := w.ranks.Load()
	switch r.Verb {
	case wire.Hello:
		return answer(r, "", wire.Handle(lifecycle.Hello, hello))
	case wire.Configure:
		return answer(r, schemas.PhaseEnvScript, wire.Handle(lifecycle.Configure, w.configure))
	case wire.Inspect:
		// The library's warnings matter most after a failure, when no other reply has brought them.
		reply := answer(r, "", wire.Handle(lifecycle.Inspect, w.inspect))
		reply.Library = ranks.libraryFacts()
		return reply
	case wire.RunOnNode:
		return w.runOnNode(r)
	case wire.Spawn:
		return w.spawn(r)
	case wire.Join, wire.Run, wire.Finish:
		if !ranks.usable() {
			return faultReport("", errNoRanks)
		}
		return ranks.relay(r)
	case wire.Halt:
		return wire.Report{Steps: ranks.halt()}
	case wire.Kill:
		ranks.kill()
		return wire.Report{}
	default:
		return faultReport("", wire.Unknown(r.Command))
	}
}

// answer runs the handler of a verb that has no updates. An error becomes a fault in the given phase.
func answer(r request, phase schemas.Phase, handler wire.Handler[context.Context]) wire.Report {
	result, err := handler.Do(r.ctx, r.Command, nil)
	if err != nil {
		return faultReport(phase, err)
	}
	return wire.Report{Results: []json.RawMessage{result}}
}

// faultReport leaves it to the runner to fill in an empty phase.
func faultReport(phase schemas.Phase, err error) wire.Report {
	return wire.Report{Fault: wire.NodeFault(schemas.FailureError, phase, err.Error())}
}

func hello(context.Context, wire.None, func(wire.None)) (wire.None, error) { return wire.None{}, nil }

func (w *worker) configure(ctx context.Context, setup lifecycle.NodeSetup, _ func(wire.None)) (lifecycle.NodeInfo, error) {
	// If this script fails, no rank may start in the environment of the one before.
	w.env = nil
	if w.nameplate == nil {
		w.nameplate = probe.ShowName(setup.Run)
	}
	if w.pristine == nil {
		w.pristine = new(currentState())
	} else if err := w.pristine.adopt(); err != nil {
		return lifecycle.NodeInfo{}, err
	}
	env, err := prepareEnv(ctx, setup, w.out)
	if err != nil {
		return lifecycle.NodeInfo{}, err
	}
	w.env = env

	root := os.DirFS("/")
	info := env.describe(setup, &w.out.redactor)
	info.Node = probe.Look(root)
	if setup.InContainer {
		info.WithholdNICs(root)
	}
	info.Parts.GPUs = w.lookAtGPUs(ctx, root, setup.WatchGPUs)
	info.OtherRuns = w.nameplate.Others(root)
	// The kernel log is opened only once, so that no line is lost between two configurations.
	if w.watch == nil {
		w.watch = probe.NewWatch(root, "/dev/kmsg")
		if setup.InContainer {
			w.watch.AdviseForContainer()
		}
	}
	w.watch.Configure(info.NICs, setup.IgnoreKernelLog)
	return info, nil
}

func (w *worker) inspect(ctx context.Context, _ wire.None, _ func(wire.None)) (probe.Health, error) {
	if w.watch == nil {
		return probe.Health{LogProblem: errNotConfigured.Error()}, nil
	}
	// The GPUs come first, since asking a broken one can add to the kernel log.
	gpus := w.gpus.Since(ctx)
	health := w.watch.Since()
	health.GPUs = gpus
	health.OtherRuns = w.nameplate.Others(os.DirFS("/"))
	return health, nil
}

func (w *worker) spawn(r request) wire.Report {
	ranks, setup, err := w.startRanks(r)
	if err != nil {
		return faultReport(schemas.PhaseInit, err)
	}
	for i, p := range ranks.processes {
		own := setup
		own.Rank += i
		own.LocalRank += i
		command, err := lifecycle.Spawn.Command(r.ID, own)
		if err != nil {
			return faultReport(schemas.PhaseInit, err)
		}
		p.send(command)
	}
	return wire.Report{Results: ranks.collect(r)}
}

// startRanks replaces the ranks' processes. It returns the setup to send to the first of them.
func (w *worker) startRanks(r request) (*rankGroup, lifecycle.RankSetup, error) {
	setup, err := lifecycle.Spawn.Request(r.Command)
	if err != nil {
		return nil, setup, err
	}
	if w.env == nil {
		return nil, setup, errNotConfigured
	}
	// The earlier ranks hold the GPUs' memory until they are gone.
	earlier := w.ranks.Load()
	earlier.kill()
	earlier.awaitExit(r.ctx)
	if err := r.ctx.Err(); err != nil {
		return nil, setup, err
	}
	if setup.DataAddress == "" && setup.Backend == schemas.Host && setup.Needs == lifecycle.NeedsLibrary {
		setup.DataAddress, err = addressTowards(r.ctx, setup.PeerAddress)
		if err != nil {
			return nil, setup, err
		}
	}

	variables := overlay(w.env.variables, setup.Env)
	w.out.redactor.Add(variables)
	log := planLog(variables, setup.LogConnections)
	ranks, err := startRankGroup(setup, variables, log.quiet, w.out, w.heartbeat)
	w.ranks.Store(ranks)

	setup.Env = nil
	setup.StartupLog = log.startup
	setup.TLSKey = w.env.tlsKey
	setup.BeatInterval = wire.BeatInterval(w.heartbeat)
	return ranks, setup, err
}

// addressTowards returns the address from which this node reaches another.
// The node's own name will not do, since many systems give it a loopback address.
func addressTowards(ctx context.Context, peer string) (string, error) {
	if peer == "" {
		return "", errors.New("the node's address is not known; give each node a data_ip in a cluster file")
	}
	route, err := (&net.Dialer{}).DialContext(ctx, "udp", net.JoinHostPort(peer, "9")) // sends nothing
	if err != nil {
		return "", fmt.Errorf("cannot find the way to the other nodes: %w; give each a data_ip in a cluster file", err)
	}
	defer route.Close()
	address, _, err := net.SplitHostPort(route.LocalAddr().String())
	return address, err
}
