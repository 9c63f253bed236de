package simulate

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A worker is one simulated node. Like the real one it handles one command at a time.
type worker struct {
	Node
	name      string
	number    int
	onCall    func(Call) Fault
	heartbeat time.Duration
	workTime  time.Duration
	// givesUp says that the worker ends when it hears nothing for a heartbeat.
	givesUp bool

	reports io.Writer
	// writing is the lock of reports. Under synctest, a wait for a mutex would keep time from passing.
	writing chan struct{}
	// silent and died stop all reports, and advancing is what the beats tell.
	silent, died, advancing atomic.Bool

	calls map[callKey]int
	env   wire.Variables
	noise *rand.Rand
	ranks lifecycle.RankSetup
	// steps has an entry for each living rank.
	steps []wire.Step
	// leaked is the host memory that the last rank has lost.
	leaked schemas.Size
	// burnIntervals counts those of the burn-in that the ranks are in.
	burnIntervals int
	ports         portState
}

type callKey struct {
	verb wire.Verb
	kind wire.Kind
}

// A request is a command, with a context that ends at the next Halt.
type request struct {
	ctx context.Context
	wire.Command
	fault Fault
}

func newWorker(number int, reports io.Writer) *worker {
	return &worker{
		number: number, heartbeat: 10 * time.Second,
		reports: reports, writing: make(chan struct{}, 1), calls: map[callKey]int{},
	}
}

func (w *worker) send(report wire.Report) {
	w.writing <- struct{}{}
	defer func() { <-w.writing }()
	if !w.silent.Load() && !w.died.Load() {
		_ = wire.Write(w.reports, report) // a closed link also ends the commands
	}
}

func (w *worker) serve(commands io.Reader) {
	life, exit := context.WithCancel(context.Background())
	defer exit()
	requests := make(chan request, 16)
	var exitID atomic.Uint64
	go w.read(life, commands, requests, func(id wire.ID) {
		exitID.CompareAndSwap(0, uint64(id))
		exit()
	})
	go w.beat(life)
	for life.Err() == nil && !w.died.Load() {
		select {
		case <-life.Done():
		case r := <-requests:
			reply := w.handle(life, r)
			if r.ctx.Err() == nil {
				reply.Reply = r.ID
				w.send(reply)
			}
		}
	}
	report := wire.Report{Reply: wire.ID(exitID.Load()), Exit: &wire.ExitReport{}}
	if w.Leftover != "" {
		report.Exit.Leftovers = []string{w.Leftover}
	}
	w.send(report)
}

func (w *worker) read(life context.Context, from io.Reader, requests chan<- request, exit func(wire.ID)) {
	defer exit(0)
	deadman := time.AfterFunc(w.heartbeat, func() {
		if w.givesUp {
			exit(0)
		}
	})
	defer deadman.Stop()
	var epoch context.Context
	var cancel context.CancelFunc
	startEpoch := func() { epoch, cancel = context.WithCancel(life) }
	startEpoch()
	for commands := wire.NewReader[wire.Command](from); ; {
		command, err := commands.Read()
		if err != nil {
			return
		}
		deadman.Reset(w.heartbeat)
		switch {
		case command.Verb == wire.Beat || w.silent.Load():
			continue
		case command.Verb == wire.Exit:
			exit(command.ID)
			continue
		case command.Verb == wire.Halt:
			cancel()
			startEpoch()
		}
		select {
		case requests <- request{ctx: epoch, Command: command}:
		case <-life.Done():
		}
	}
}

func (w *worker) beat(life context.Context) {
	beats := time.NewTicker(wire.BeatInterval(w.heartbeat))
	defer beats.Stop()
	for {
		select {
		case <-life.Done():
			return
		case <-beats.C:
			w.send(wire.Report{Advanced: w.advancing.Load()})
		}
	}
}

func (w *worker) handle(life context.Context, r request) wire.Report {
	switch r.Verb {
	case wire.Halt:
		return wire.Report{Steps: slices.Clone(w.steps)}
	case wire.Kill:
		w.steps = nil
		return wire.Report{}
	case wire.Spawn:
		w.startRanks(r)
	case wire.Join, wire.Run, wire.Finish:
		if w.steps == nil {
			return nodeError("the node has no ranks")
		}
	}
	table := rows()
	row := slices.IndexFunc(table, func(row row) bool { return row.verb == r.Verb && row.kind == r.Kind })
	if row < 0 {
		return nodeError(wire.Unknown(r.Command).Error())
	}
	if table[row].needs > w.ranks.Needs {
		return nodeError("this work needs " + table[row].needs.String())
	}
	w.enter(table[row].phase)
	r.fault = w.chooseFault(r.Command)
	if reply, failed := w.fail(life, r, table[row].phase != ""); failed {
		return reply
	}
	if r.Kind != "" {
		w.work(r.ctx)
	}
	return table[row].answer(w, r)
}

func nodeError(message string) wire.Report {
	return wire.Report{Fault: wire.NodeFault(schemas.FailureError, "", message)}
}

func (w *worker) startRanks(r request) {
	w.ranks, _ = lifecycle.Spawn.Request(r.Command) // its row reports a garbled one
	w.leaked = 0
	w.steps = make([]wire.Step, w.ranks.Count)
	for i := range w.steps {
		w.steps[i].Rank = w.ranks.Rank + i
	}
}

// enter moves the ranks to their next step, if the command is for them.
func (w *worker) enter(phase schemas.Phase) {
	if phase == "" {
		return
	}
	for i := range w.steps {
		w.steps[i].Position = rankstate.Position{Phase: phase, Step: w.steps[i].Step + 1, Waiting: true}
	}
}

func (w *worker) chooseFault(command wire.Command) Fault {
	key := callKey{command.Verb, command.Kind}
	w.calls[key]++
	fault := NoFault
	if w.onCall != nil {
		fault = w.onCall(Call{Node: w.name, Command: command, Number: w.calls[key], Ranks: w.ranks})
	}
	return cmp.Or(fault, w.Faults[command.Verb])
}

// fail acts out a fault that takes the place of the work.
func (w *worker) fail(life context.Context, r request, onRanks bool) (reply wire.Report, failed bool) {
	culprit := &wire.Step{Rank: wire.NoRank}
	if onRanks && len(w.steps) > 0 {
		culprit = &w.steps[len(w.steps)-1]
	}
	switch r.fault {
	case Error, PeerError:
		culprit.Waiting = r.fault == PeerError
		reply.Fault = &wire.Fault{Kind: schemas.FailureError, Step: *culprit, Message: "a simulated error", Secondary: r.fault == PeerError}
	case Crash:
		culprit.Waiting = false
		reply.Fault = &wire.Fault{Kind: schemas.FailureCrash, Step: *culprit, Message: "the process crashed (SIGSEGV: segmentation violation)"}
	case Hang:
		culprit.Waiting = false
		<-r.ctx.Done()
	case Silence:
		w.silent.Store(true)
		<-life.Done()
	case Stuck:
		<-life.Done()
	case Die:
		w.died.Store(true)
	default:
		return reply, false
	}
	return reply, true
}

// work lets the time of a kind of work pass.
func (w *worker) work(ctx context.Context) {
	if w.workTime == 0 {
		return
	}
	w.advancing.Store(true)
	defer w.advancing.Store(false)
	select {
	case <-time.After(w.workTime):
	case <-ctx.Done():
	}
}

// A row simulates one verb or kind of work.
type row struct {
	verb wire.Verb
	kind wire.Kind
	// phase is where the ranks stand during it. It is empty if they take no part.
	phase  schemas.Phase
	needs  lifecycle.Need
	answer func(*worker, request) wire.Report
}

// A task is what a row's function is given.
type task[Q, U any] struct {
	*worker
	// ctx ends when the work is halted.
	ctx     context.Context
	request Q
	fault   Fault
	// send streams updates.
	send func([]U)
	// reply takes what goes beside the results.
	reply *wire.Report
}

// newRow gives types to a row. do returns a result for each rank, or the node's only one.
func newRow[Q, U, R any](work wire.Work[Q, U, R], phase schemas.Phase, needs lifecycle.Need, do func(task[Q, U]) []R) row {
	answer := func(w *worker, r request) wire.Report {
		decoded, err := work.Request(r.Command)
		if err != nil {
			return nodeError(err.Error())
		}
		send := func(updates []U) {
			w.send(wire.Report{UpdatesOf: r.ID, Updates: wire.Updates(encode(updates)), Advanced: true})
		}
		var reply wire.Report
		for _, result := range do(task[Q, U]{worker: w, ctx: r.ctx, request: decoded, fault: r.fault, send: send, reply: &reply}) {
			reply.Results = append(reply.Results, encode(result))
		}
		return reply
	}
	return row{verb: work.Verb, kind: work.Kind, phase: phase, needs: needs, answer: answer}
}

func encode[T any](value T) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
