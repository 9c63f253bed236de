package worker

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/node/workload/audit"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
)

// A worker supervises one node. It loads no GPU library and nothing that the env script
// preloads, so it outlives whatever happens to the ranks. It handles one command at a time.
type worker struct {
	heartbeat time.Duration
	out       *outbox
	// table has the kinds of work that run on the node itself.
	table []workload.OnNode

	// env, watch and nameplate are nil until the first Configure.
	env       *rankEnv
	watch     *probe.Watch
	nameplate *probe.Nameplate
	// gpus follows the GPUs' counters, through a child process.
	gpus audit.GPUWatch
	// pristine is the state of the process before any env script.
	pristine *shellState

	// ranks is also read by the goroutine that sends the beats.
	ranks atomic.Pointer[rankGroup]
	// advanced says that work on the node has made progress since the last beat.
	advanced atomic.Bool
	// exitID is the ID of the Exit command, if one has come.
	exitID atomic.Uint64
}

// A request is a command, with a context that ends when a later Halt cancels it.
type request struct {
	ctx context.Context
	wire.Command
}

// runWorker takes the heartbeat timeout and the directory to work in.
func runWorker(args []string) error {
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
		commands, err = wire.Unseal(commands, os.Stdout)
		if err != nil {
			return err
		}
	}
	adoptOrphans()
	markDescendants(marker)
	// A write to a dead rank raises SIGPIPE too, so the signal must not end the worker. The outbox
	// notices when the runner is gone. signal.Ignore would also make the children ignore SIGPIPE.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	life, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP)
	defer stop()
	life, exit := context.WithCancel(life)
	defer exit()
	exitOnSignal(exit)

	w := &worker{heartbeat: heartbeat, out: newOutbox(os.Stdout, exit)}
	w.table = w.workloads()
	requests := make(chan request, 16)
	go w.readRequests(life, commands, requests, newDeadman(heartbeat, exit), exit)
	go w.beat()
	w.serve(life, requests)

	if w.watch != nil {
		w.watch.Close()
	}
	w.gpus.Close()
	leftovers := w.killRanks()
	leftovers = append(leftovers, sweepOwn(marker)...)
	// The next run may start as soon as the runner has this report.
	w.nameplate.Close()
	w.out.send(wire.Report{Reply: wire.ID(w.exitID.Load()), Exit: &wire.ExitReport{Leftovers: leftovers}})
	w.out.drain(time.Second)
	return nil
}

// exitOnSignal tells the runner before it exits, since a scheduler's signal is meant for the whole run.
func exitOnSignal(exit func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	go func() {
		<-signals
		time.AfterFunc(time.Second, exit) // in case the write blocks
		fmt.Fprintln(os.Stderr, reexec.Terminated)
		exit()
	}()
}

// An epoch is the context of all commands from one Halt to the next.
type epoch struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func newEpoch(life context.Context) epoch {
	ctx, cancel := context.WithCancel(life)
	return epoch{ctx, cancel}
}

// readRequests calls exit when the runner asks for that, or is gone.
func (w *worker) readRequests(life context.Context, from io.Reader, requests chan<- request, deadman *deadman, exit func()) {
	defer exit()
	commands := wire.NewReader[wire.Command](from)
	current := newEpoch(life)
	for {
		command, err := commands.Read()
		if err != nil {
			return
		}
		deadman.postpone()
		switch command.Verb {
		case wire.Beat:
		case wire.Exit:
			// Reading goes on, because the runner's beats keep the deadman from cutting the clean-up short.
			w.exitID.Store(uint64(command.ID))
			exit()
		case wire.Halt:
			current.cancel()
			current = newEpoch(life)
			requests <- request{current.ctx, command}
		default:
			requests <- request{current.ctx, command}
		}
	}
}

// serve answers requests until life ends. A request that was cancelled gets no reply.
func (w *worker) serve(life context.Context, requests <-chan request) {
	for {
		select {
		case <-life.Done():
			return
		case r := <-requests:
			reply := w.handle(r)
			if r.ctx.Err() == nil {
				reply.Reply = r.ID
				w.out.send(reply)
			}
		}
	}
}

// reapTimeout is how long a killed rank may take to give back its GPU.
const reapTimeout = 30 * time.Second

// killRanks describes the ranks that do not end.
func (w *worker) killRanks() []string {
	ctx, cancel := context.WithTimeout(context.Background(), reapTimeout)
	defer cancel()
	ranks := w.ranks.Load()
	ranks.kill()
	return ranks.awaitExit(ctx)
}

// beat sends signs of life for as long as the process lives, the clean-up included.
func (w *worker) beat() {
	for range time.Tick(wire.ReportInterval(w.heartbeat)) {
		report := w.ranks.Load().progress()
		if w.advanced.Swap(false) {
			report.Advanced = true
		}
		if report.Advanced || w.out.due(wire.BeatInterval(w.heartbeat)) {
			w.out.send(report)
		}
	}
}
