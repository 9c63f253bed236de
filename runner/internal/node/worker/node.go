package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A node is the worker's state. It loads no GPU library and nothing that the
// env script preloads, so it outlives whatever happens to the ranks.
type node struct {
	heartbeat time.Duration
	out       *outbox
	site      *site // nil until configured
	watch     *probe.Watch
	crew      atomic.Pointer[crew]
	// pristine is the state before any env script; nil until the first.
	pristine *shellState
}

// An order is a command, and a context that ends when a later one overrules it.
type order struct {
	ctx context.Context
	wire.Command
}

// serveNode takes the heartbeat timeout and the directory to work in.
func serveNode(args []string) error {
	marker := os.Getenv(wire.MarkerVariable)
	if len(args) != 2 || marker == "" {
		return errNotForUsers
	}
	heartbeat, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	if err := os.Chdir(args[1]); err != nil {
		return err
	}
	var commands io.Reader = os.Stdin
	if os.Getenv(wire.SealVariable) != "" {
		if commands, err = wire.Unseal(commands, os.Stdout); err != nil {
			return err
		}
	}
	adoptOrphans()
	// A broken pipe must lead to the clean-up, like any other end.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()

	n := &node{heartbeat: heartbeat, out: newOutbox(os.Stdout)}
	orders := make(chan order, 16)
	ctx, exit := context.WithCancel(ctx)
	go readOrders(ctx, wire.NewReader[wire.Command](commands), exit, newDeadman(heartbeat, exit), orders)
	exitOnSignal(exit)
	go n.beat()
	n.obey(ctx, orders)

	if n.watch != nil {
		n.watch.Close()
	}
	left := n.dismiss()
	n.out.send(wire.Report{Reply: wire.Exit, Leftovers: append(left, sweepOwn(marker)...)})
	n.out.drain(time.Second)
	return nil
}

// exitOnSignal tells the runner first, since under Slurm the signal is for the whole run.
func exitOnSignal(exit func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	go func() {
		<-signals
		time.AfterFunc(time.Second, exit) // should the link be blocked
		fmt.Fprintln(os.Stderr, reexec.Terminated)
		exit()
	}()
}

// A term lasts from one Halt to the next.
type term struct {
	ctx      context.Context
	overrule context.CancelFunc
}

func newTerm(life context.Context) term {
	ctx, cancel := context.WithCancel(life)
	return term{ctx, cancel}
}

// readOrders calls exit when told to, or when the runner is gone.
func readOrders(life context.Context, commands *wire.Reader[wire.Command], exit func(), deadman *deadman, orders chan<- order) {
	defer exit()
	current := newTerm(life)
	for {
		command, err := commands.Read()
		if err != nil {
			return
		}
		deadman.postpone()
		switch command.Verb {
		case wire.Beat:
		case wire.Exit:
			exit() // and read on: the runner's beats buy time for the clean-up
		case wire.Halt:
			current.overrule()
			current = newTerm(life)
			fallthrough
		default:
			orders <- order{current.ctx, command}
		}
	}
}

func (n *node) obey(life context.Context, orders <-chan order) {
	for {
		select {
		case <-life.Done():
			return
		case o := <-orders:
			if report := n.handle(o); o.ctx.Err() == nil {
				report.Reply = o.Verb
				n.out.send(report)
			}
		}
	}
}

func (n *node) handle(o order) wire.Report {
	switch crew := n.crew.Load(); {
	case o.Verb == wire.Hello:
		return wire.Report{}
	case o.Verb == wire.Configure && o.Node != nil:
		return n.configure(o.ctx, *o.Node)
	case o.Verb == wire.Spawn && o.Ranks != nil && n.site != nil:
		return n.spawn(o.ctx, *o.Ranks)
	case o.Verb == wire.Inspect && n.watch != nil:
		return wire.Report{Health: new(n.watch.Since())}
	case o.Verb == wire.Halt:
		return wire.Report{Steps: crew.halt()}
	case o.Verb == wire.Kill:
		crew.kill()
		return wire.Report{}
	case (o.Verb == wire.Join || o.Verb == wire.Run || o.Verb == wire.Finish) && crew != nil:
		return crew.relay(o.ctx, o.Command)
	default:
		return faultReport(schemas.PhaseInit, fmt.Errorf("the worker cannot %q now", o.Verb))
	}
}

func faultReport(phase schemas.Phase, err error) wire.Report {
	return wire.Report{Fault: wire.NodeFault(schemas.FailureError, phase, err.Error())}
}

func (n *node) configure(ctx context.Context, setup wire.NodeSetup) wire.Report {
	if n.pristine == nil {
		n.pristine = new(currentState())
	} else if err := n.pristine.adopt(); err != nil {
		return faultReport(schemas.PhaseEnvScript, err)
	}
	site, err := prepareSite(ctx, setup, n.out)
	if err != nil {
		return faultReport(schemas.PhaseEnvScript, err)
	}
	root := os.DirFS("/")
	info := site.describe(setup.Nonce)
	info.Node = probe.Look(root)
	n.site = site
	if n.watch == nil {
		n.watch = probe.NewWatch(root, "/dev/kmsg")
	}
	n.watch.Configure(info.NICs, setup.IgnoreKernelLog)
	return wire.Report{Node: &info}
}

func (n *node) spawn(ctx context.Context, setup wire.RankSetup) wire.Report {
	// Until the last ranks are gone, they hold the GPUs' memory.
	if crew := n.crew.Load(); crew != nil {
		crew.kill()
		crew.awaitEnd(ctx)
	}
	if setup.DataAddress == "" && setup.Backend == schemas.Host {
		var err error
		if setup.DataAddress, err = addressTowards(ctx, setup.PeerAddress); err != nil {
			return faultReport(schemas.PhaseInit, err)
		}
	}
	crew, err := startCrew(n.site, setup, n.out, n.heartbeat)
	n.crew.Store(crew)
	if err != nil {
		return faultReport(schemas.PhaseInit, err)
	}
	return crew.collect(ctx)
}

// addressTowards is the one from which this node reaches another. Its own name
// will not do, which many systems give to a loopback address.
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

// reapPatience is how long a killed rank may take to give back its GPU.
const reapPatience = 30 * time.Second

// dismiss kills the ranks, and describes those that do not end.
func (n *node) dismiss() []string {
	ctx, cancel := context.WithTimeout(context.Background(), reapPatience)
	defer cancel()
	crew := n.crew.Load()
	crew.kill()
	return crew.awaitEnd(ctx)
}

// beat goes on for the life of the process, the clean-up included.
func (n *node) beat() {
	for range time.Tick(wire.ReportInterval(n.heartbeat)) {
		if report := n.crew.Load().pulse(); report.Advanced || n.out.due(wire.BeatInterval(n.heartbeat)) {
			n.out.send(report)
		}
	}
}
