package worker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/rank"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
)

// A rankProcess is the worker's view of one rank. The goroutines in this file only carry
// messages to and from the process. All decisions are made by the loop in supervise.
type rankProcess struct {
	rank    int
	pid     int
	tracker *rankstate.Tracker
	log     *libraryLog
	// ownFacts is what the rank itself has told of its library. Only the goroutine that serves requests uses it.
	ownFacts backend.LibraryFacts
	out      *outbox
	// earlierOOMKills is the count of the worker's control group when the rank started.
	earlierOOMKills int

	// commands and replies connect the group to the process, one command at a time.
	commands chan wire.Command
	replies  chan wire.Report
	// halt is closed by the group to end the supervision, and unsupervised by the loop when it has ended.
	halt, unsupervised chan struct{}

	// received has the rank's replies, and is closed when the rank hangs up.
	received chan wire.Report
	// marks has the command of each output mark, and is closed at the end of the output.
	marks chan wire.ID
	// exited is closed once state says how the process has ended.
	exited chan struct{}
	state  *os.ProcessState
}

func startRankProcess(number int, environ []string, log *libraryLog, out *outbox) (*rankProcess, error) {
	p := &rankProcess{
		rank: number, log: log, out: out, earlierOOMKills: probe.OOMKills(os.DirFS("/")),
		commands: make(chan wire.Command, 1), replies: make(chan wire.Report, 1),
		halt: make(chan struct{}), unsupervised: make(chan struct{}),
		received: make(chan wire.Report), marks: make(chan wire.ID, 4), exited: make(chan struct{}),
	}
	shared, err := reexec.MemoryFile("rankstate")
	if err != nil {
		return nil, err
	}
	defer shared.Close()
	tracker, unmap, err := rankstate.Map(shared)
	if err != nil {
		return nil, err
	}
	p.tracker = tracker
	runtime.AddCleanup(p, func(unmap func()) { unmap() }, unmap)

	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	channel := os.NewFile(uintptr(sockets[0]), "rank")
	rankEnd := os.NewFile(uintptr(sockets[1]), "worker")
	defer rankEnd.Close()

	cmd := reexec.Command(context.Background(), reexec.Rank, strconv.Itoa(number))
	cmd.SysProcAttr.Setpgid = true
	cmd.Env = environ
	cmd.ExtraFiles = []*os.File{rank.ChannelFile: rankEnd, rank.TrackerFile: shared}
	output, err := startWithOutput(cmd)
	if err != nil {
		_ = channel.Close()
		return nil, err
	}
	p.pid = cmd.Process.Pid

	go p.writeCommands(channel)
	go p.readChannel(channel)
	go p.readOutput(output)
	go func() {
		_ = cmd.Wait() // the state has all that the error would say
		p.state = cmd.ProcessState
		close(p.exited)
	}()
	return p, nil
}

// startWithOutput returns a pipe with both the stdout and the stderr of the process.
func startWithOutput(cmd *exec.Cmd) (*os.File, error) {
	output, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	cmd.Stdout, cmd.Stderr = childEnd, childEnd
	if err := cmd.Start(); err != nil {
		_ = output.Close()
		return nil, err
	}
	return output, nil
}

// writeCommands has a goroutine of its own, since a stopped rank may never take a long command.
func (p *rankProcess) writeCommands(channel *os.File) {
	for {
		select {
		case command := <-p.commands:
			_ = wire.Write(channel, command) // the loop notices a dead rank
		case <-p.unsupervised:
			return
		}
	}
}

// readChannel keeps the channel open until the rank hangs up, since the rank would exit without it.
func (p *rankProcess) readChannel(channel *os.File) {
	defer channel.Close()
	defer close(p.received)
	reports := wire.NewReader[wire.Report](channel)
	for {
		report, err := reports.Read()
		if err != nil {
			return
		}
		if len(report.Updates) > 0 {
			p.out.addUpdates(report.UpdatesOf, report.Updates)
		}
		if report.Reply != 0 {
			select {
			case p.received <- report:
			case <-p.unsupervised:
			}
		}
	}
}

func (p *rankProcess) readOutput(output *os.File) {
	defer close(p.marks)
	defer output.Close()
	wire.EachLine(output, func(line string) {
		number, isMark := strings.CutPrefix(line, rank.OutputMark)
		switch {
		case isMark:
			id, _ := strconv.ParseUint(number, 10, 64) // a garbled mark is that of no command
			select {
			case p.marks <- wire.ID(id):
			default:
			}
		case line != "" && p.log.take(line):
			p.out.log(fmt.Sprintf("[rank %d] %s", p.rank, line))
		}
	})
}

// send may be called again only after awaitReply.
func (p *rankProcess) send(command wire.Command) {
	select {
	case p.commands <- command:
	case <-p.unsupervised:
	}
}

// awaitReply returns an empty report if the rank has failed, or ctx has ended.
func (p *rankProcess) awaitReply(ctx context.Context, id wire.ID) wire.Report {
	var reply wire.Report
	select {
	case reply = <-p.replies:
	case <-ctx.Done():
	case <-p.unsupervised:
		// A rank that has finished has replied first.
		if len(p.replies) > 0 {
			reply = <-p.replies
		}
	}
	if reply.Reply != id {
		return wire.Report{}
	}
	return reply
}

// awaitSupervision waits until the rank has exited in good order, has had its fault reported, or was halted.
func (p *rankProcess) awaitSupervision(ctx context.Context) {
	select {
	case <-p.unsupervised:
	case <-ctx.Done():
	}
}

// The tracker's memory is unmapped when p is collected, so each reading of it keeps p alive.

func (p *rankProcess) step() wire.Step {
	defer runtime.KeepAlive(p)
	return wire.Step{Rank: p.rank, Position: p.tracker.Position()}
}

func (p *rankProcess) ticks() int64 {
	defer runtime.KeepAlive(p)
	return p.tracker.Ticks()
}

func (p *rankProcess) connecting() bool {
	defer runtime.KeepAlive(p)
	return p.tracker.Connecting()
}

func (p *rankProcess) beats() int64 {
	defer runtime.KeepAlive(p)
	return p.tracker.Beats()
}

func (p *rankProcess) isStopped() bool {
	state := readProcess(p.pid).state
	return state == "T" || state == "t"
}

// kill ends the process with all that it has started. The rank never frees its
// buffers first, since an operation may still be touching them.
func (p *rankProcess) kill() {
	if !isClosed(p.exited) {
		_ = unix.Kill(-p.pid, unix.SIGKILL)
	}
}
