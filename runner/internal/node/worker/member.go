package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// The files that a rank inherits.
const (
	channelFile = iota
	trackerFile
)

// A member is the worker's view of one rank's process.
type member struct {
	rank    int
	process *os.Process
	channel *os.File
	tracker *rankstate.Tracker
	log     *libraryLog
	out     *outbox

	replies chan wire.Report
	// caughtUp tells that the output has been read as far as the last reply.
	caughtUp chan struct{}
	// hungUp, ended and outputRead close with the channel, the process and its output.
	hungUp, ended, outputRead chan struct{}
	state                     *os.ProcessState // once ended
	finished                  atomic.Bool      // it has replied to Finish

	// A rank has at most one fault. failed closes once that is reported, or none will be.
	failOnce sync.Once
	failed   chan struct{}

	beats    int64
	lastBeat time.Time
}

func startMember(rank int, environ []string, log *libraryLog, out *outbox) (*member, error) {
	shared, err := reexec.MemoryFile("progress")
	if err != nil {
		return nil, err
	}
	defer shared.Close()
	tracker, unmap, err := rankstate.Map(shared)
	if err != nil {
		return nil, err
	}
	m := &member{
		rank: rank, tracker: tracker, log: log, out: out, lastBeat: time.Now(),
		replies: make(chan wire.Report, 1), caughtUp: make(chan struct{}, 1),
		hungUp: make(chan struct{}), ended: make(chan struct{}), outputRead: make(chan struct{}), failed: make(chan struct{}),
	}
	runtime.AddCleanup(m, func(unmap func()) { unmap() }, unmap)

	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	m.channel = os.NewFile(uintptr(sockets[0]), "rank")
	theirs := os.NewFile(uintptr(sockets[1]), "worker")
	defer theirs.Close()

	cmd := reexec.Command(context.Background(), reexec.Rank, strconv.Itoa(rank))
	cmd.SysProcAttr.Setpgid = true
	output, printing, err := os.Pipe()
	if err == nil {
		defer printing.Close()
		cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = environ, printing, printing, []*os.File{channelFile: theirs, trackerFile: shared}
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, m.channel.Close())
	}
	m.process = cmd.Process
	go m.readOutput(output)
	go m.readChannel()
	go func() {
		_ = cmd.Wait() // the state says it all
		m.state = cmd.ProcessState
		close(m.ended)
		m.reportDeath()
	}()
	return m, nil
}

// tell does not wait, since a stopped rank may never take a long command.
func (m *member) tell(command wire.Command) {
	var message bytes.Buffer
	_ = wire.Write(&message, command)
	go func() { _, _ = message.WriteTo(m.channel) }() // a dead rank is reported elsewhere
}

func (m *member) readChannel() {
	defer m.channel.Close()
	reports := wire.NewReader[wire.Report](m.channel)
	for {
		report, err := reports.Read()
		if err != nil {
			close(m.hungUp)
			m.reportDeath()
			return
		}
		m.out.addSamples(report.Samples)
		if report.Reply == wire.Beat {
			continue
		}
		m.finished.Store(report.Reply == wire.Finish && report.Fault == nil)
		// The reply comes by another pipe than the lines before it.
		select {
		case <-m.caughtUp:
		case <-m.outputRead:
		case <-time.After(time.Second):
		}
		if report.Fault != nil {
			m.fail(report.Fault.Kind, report.Fault.Message, report.Fault.Secondary)
		} else {
			m.replies <- report
		}
	}
}

func (m *member) readOutput(output *os.File) {
	defer close(m.outputRead)
	defer output.Close()
	wire.EachLine(output, func(line string) {
		switch {
		case line == outputMark:
			notify(m.caughtUp)
		case line != "" && m.log.take(line):
			m.out.log(fmt.Sprintf("[rank %d] %s", m.rank, line))
		}
	})
}

// await returns the rank's reply, or nothing if it has failed.
func (m *member) await(ctx context.Context) (reply wire.Report) {
	select {
	case reply = <-m.replies:
	case <-m.failed:
	case <-ctx.Done():
	}
	return reply
}

func (m *member) step() wire.Step {
	defer runtime.KeepAlive(m) // which owns the tracker's memory
	return wire.Step{Rank: m.rank, Position: m.tracker.Position()}
}

func (m *member) fail(kind schemas.FailureKind, message string, secondary bool) {
	m.failOnce.Do(func() {
		m.out.send(wire.Report{Fault: &wire.Fault{Kind: kind, Step: m.step(), Message: message, Secondary: secondary}})
		close(m.failed)
	})
}

// reportDeath gives the process a moment to deliver its last words and status.
// It cannot wait for long: a dying process may spend seconds in the GPU's driver.
func (m *member) reportDeath() {
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	for _, signal := range []chan struct{}{m.hungUp, m.ended, m.outputRead} {
		select {
		case <-signal:
		case <-ctx.Done():
		}
	}
	message := "the process died"
	switch {
	case m.finished.Load() && (!closed(m.ended) || m.state.Success()):
		return
	case m.log.fatalSignal() != "":
		message = "the process crashed (" + m.log.fatalSignal() + ")"
	case closed(m.ended):
		message += " (" + m.state.String() + ")"
	}
	m.fail(schemas.FailureCrash, message, false)
}

// silentFor is the time since the rank was last seen to run. Loading what the
// env script preloads may take long, so the clock starts at the first beat.
func (m *member) silentFor() time.Duration {
	if beats := m.tracker.Beats(); beats != m.beats || closed(m.ended) || (beats == 0 || m.finished.Load()) && !m.stopped() {
		m.beats, m.lastBeat = beats, time.Now()
	}
	return time.Since(m.lastBeat)
}

func (m *member) stopped() bool {
	state := readProcess(m.process.Pid).state
	return state == "T" || state == "t"
}

// giveUp reports a fault that the rank already has, and none that comes later.
func (m *member) giveUp() {
	switch {
	case closed(m.hungUp) || closed(m.ended):
		m.reportDeath()
	case m.stopped():
		m.fail(schemas.FailureStopped, "the process is stopped", false)
	}
	m.failOnce.Do(func() { close(m.failed) })
}

// kill ends the process with all that it has started. Its buffers are never
// freed first, since an operation may still be touching them.
func (m *member) kill() {
	if !closed(m.ended) {
		_ = unix.Kill(-m.process.Pid, unix.SIGKILL)
	}
}
