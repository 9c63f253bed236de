package worker

import (
	"fmt"
	"os"
	"time"

	"muster/runner/internal/node/probe"
	"muster/runner/internal/wire"
	"muster/schemas"
)

const (
	// outputTimeout bounds the wait for the output that a rank has printed before a reply.
	outputTimeout = time.Second
	// deathTimeout bounds the wait for a dead rank's last lines and exit status.
	// It is short because a dying process may spend seconds in the GPU's driver.
	deathTimeout = 300 * time.Millisecond
	// lastReplyTimeout bounds the wait for the reply of a rank that has exited with success.
	lastReplyTimeout = 2 * time.Second
)

// A supervisor is the state of a rank's event loop.
type supervisor struct {
	*rankProcess
	// finished says that the rank has answered Finish, so that it is expected to exit.
	finished bool
	// failed says that the rank's fault has been reported. A rank has at most one.
	failed bool

	lastBeats int64
	lastSeen  time.Time
}

// supervise passes on the rank's replies, until the rank has exited, has failed, or is halted.
func (p *rankProcess) supervise(heartbeat time.Duration) {
	defer close(p.unsupervised)
	s := &supervisor{rankProcess: p, lastSeen: time.Now()}
	ticks := time.NewTicker(wire.ReportInterval(heartbeat))
	defer ticks.Stop()
	received := p.received
	for !s.failed {
		select {
		case reply, open := <-received:
			if !open {
				received = nil
			}
			s.receive(reply, open)
		case <-p.exited:
			s.judgeExit()
			return
		case <-p.halt:
			s.reportPresentFault()
			return
		case <-ticks.C:
			if s.silentFor() > heartbeat {
				const format = "the process is stopped or frozen: no sign of life for %v (timeouts.heartbeat)"
				s.fail(wire.Fault{Kind: schemas.FailureStopped, Message: fmt.Sprintf(format, heartbeat)})
			}
		}
	}
}

// receive takes a reply, or with open false the news that the rank has hung up.
func (s *supervisor) receive(reply wire.Report, open bool) {
	if !open {
		if !s.finished {
			s.reportDeath()
		}
		return
	}
	s.awaitOutput(reply.Reply)
	if reply.Fault != nil {
		s.fail(*reply.Fault)
		return
	}
	s.finished = reply.Exit != nil
	select {
	case s.replies <- reply:
	default: // nobody has asked for this one
	}
}

// awaitOutput waits for the lines before a reply, which come through another pipe.
func (s *supervisor) awaitOutput(id wire.ID) {
	timeout := time.After(outputTimeout)
	for {
		select {
		case mark, open := <-s.marks:
			if mark == id || !open {
				return
			}
		case <-timeout:
			return
		}
	}
}

// judgeExit reports a death unless the rank has finished and exited with success.
func (s *supervisor) judgeExit() {
	timeout := time.After(deathTimeout)
	if s.state.Success() {
		timeout = time.After(lastReplyTimeout)
	}
	// The exit may be noticed before the rank's last reply.
	for open := true; open && !s.finished && !s.failed; {
		var reply wire.Report
		select {
		case reply, open = <-s.received:
			s.receive(reply, open)
		case <-timeout:
			open = false
		}
	}
	if !s.finished || !s.state.Success() {
		s.reportDeath()
	}
}

// reportPresentFault reports a fault that the rank already has at a halt.
func (s *supervisor) reportPresentFault() {
	select {
	case reply, open := <-s.received:
		s.receive(reply, open)
	default:
	}
	switch {
	case isClosed(s.exited):
		s.judgeExit()
	case s.isStopped():
		s.fail(wire.Fault{Kind: schemas.FailureStopped, Message: "the process is stopped"})
	}
}

func (s *supervisor) reportDeath() {
	if s.failed {
		return
	}
	s.awaitRemains()
	message := "the process died"
	if signal := s.log.fatalSignal(); signal != "" {
		message = "the process crashed (" + signal + ")"
	} else if s.killedForMemory() {
		message = "the kernel killed the process for lack of memory; look at the memory limit of its pod, container or job"
	} else if isClosed(s.exited) {
		message += " (" + s.state.String() + ")"
	}
	s.fail(wire.Fault{Kind: schemas.FailureCrash, Message: message})
}

// killedForMemory does not need the exit status, since a large process takes long to exit.
func (s *supervisor) killedForMemory() bool {
	mayBeKilled := !isClosed(s.exited) || !s.state.Exited()
	return mayBeKilled && probe.OOMKills(os.DirFS("/")) > s.earlierOOMKills
}

// awaitRemains waits for the exit status and the end of the output.
func (s *supervisor) awaitRemains() {
	timeout := time.After(deathTimeout)
	exited, marks := s.exited, s.marks
	for exited != nil || marks != nil {
		select {
		case <-exited:
			exited = nil
		case _, open := <-marks:
			if !open {
				marks = nil
			}
		case <-timeout:
			return
		}
	}
}

func (s *supervisor) fail(fault wire.Fault) {
	if s.failed {
		return
	}
	s.failed = true
	fault.Step = s.step()
	s.out.send(wire.Report{Fault: &fault})
}

// silentFor is the time since the rank was last seen to run. A rank does not beat while it loads
// what the env script preloads, nor while it exits, so then only a stop counts as silence.
func (s *supervisor) silentFor() time.Duration {
	beats := s.beats()
	excused := (beats == 0 || s.finished) && !s.isStopped()
	if beats != s.lastBeats || excused {
		s.lastBeats = beats
		s.lastSeen = time.Now()
	}
	return time.Since(s.lastSeen)
}
