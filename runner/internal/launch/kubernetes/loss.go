package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"

	"muster/runner/internal/launch"
)

// statusDelay is how long a kubelet may take to report that a container has ended.
const statusDelay = 15 * time.Second

// A stream is the `kubectl exec` that carries a worker's input and output.
type stream struct {
	process *launch.Process
	// ended is closed when kubectl has exited, at endedAt. closed is closed when the runner has hung up.
	ended, closed chan struct{}
	endedAt       time.Time
	closing       sync.Once
}

func watchStream(process *launch.Process) *stream {
	s := &stream{process: process, ended: make(chan struct{}), closed: make(chan struct{})}
	go func() {
		_ = process.Wait() // The method wait returns it.
		s.endedAt = time.Now()
		close(s.ended)
	}()
	return s
}

// wait never returns nil, because kubectl also exits with 0 when a kubelet stops in the middle of a command.
func (s *stream) wait() error {
	if err := s.process.Wait(); err != nil {
		return fmt.Errorf("kubectl exec: %w", err)
	}
	return errors.New("kubectl exec gave no reason")
}

func (s *stream) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// workerDied reports whether kubectl has passed on the status of a crash or a signal. Its own errors give 1.
func (s *stream) workerDied() bool {
	if !s.hasEnded() {
		return false
	}
	exit, failed := errors.AsType[*exec.ExitError](s.process.Wait())
	return failed && exit.ExitCode() > 1
}

// explainSoon asks for the reason of a loss while the pod still exists. A stage may not need this node until hours later.
func (s *stream) explainSoon(explain func() launch.Explanation) {
	go func() {
		<-s.ended
		// At the end of a run, the runner hangs up just after the worker has ended.
		select {
		case <-s.closed:
		case <-time.After(2 * time.Second):
			explain()
		}
	}()
}

func (s *stream) close() {
	if s.process == nil {
		return
	}
	s.closing.Do(func() {
		close(s.closed)
		s.process.Close(500 * time.Millisecond)
	})
}

// explainLoss asks the cluster about a worker whose stream has ended or fallen silent.
func (p *pod) explainLoss(ctx context.Context) launch.Explanation {
	s := p.stream.Load()
	giveUpAt := time.Now().Add(statusDelay)
	if s.hasEnded() {
		giveUpAt = s.endedAt.Add(statusDelay)
	}
	for {
		found, err := p.look(ctx)
		if ctx.Err() != nil {
			return launch.Explanation{}
		}
		seen := loss{pod: found, streamEnded: s.hasEnded(), workerDied: s.workerDied(), othersEnded: p.launcher.allStreamsEnded()}
		if time.Now().Before(giveUpAt) && (err != nil || seen.awaitsStatus()) {
			continue
		}
		if err != nil {
			return launch.Explanation{Revocation: lostAPI(err).revocation()}
		}
		fault, removal := seen.judge()
		if removal != "" {
			return launch.Explanation{Revocation: p.removed(removal).revocation()}
		}
		return launch.Explanation{Text: fault}
	}
}

// allStreamsEnded reports whether several workers had started, and none has its stream any more.
func (l *kubernetesLauncher) allStreamsEnded() bool {
	ended := 0
	for _, p := range l.pods {
		s := p.stream.Load()
		switch {
		case s == nil || s.process == nil:
		case !s.hasEnded():
			return false
		default:
			ended++
		}
	}
	return ended > 1
}

// A loss is what is known of a lost worker.
type loss struct {
	// pod is nil if the pod is gone.
	pod *podObject
	// streamEnded is false for a worker that has only fallen silent.
	streamEnded, workerDied bool
	// othersEnded says that the streams of all other nodes have ended too.
	othersEnded bool
}

// awaitsStatus reports whether the kubelet has yet to say why the pod ended.
func (l loss) awaitsStatus() bool {
	return l.streamEnded && l.pod != nil && !l.pod.hasEnded() && l.pod.removal() == ""
}

// judge returns either what the node is at fault for, which may be empty, or how the pod was taken away.
func (l loss) judge() (fault, removal string) {
	const cut = "lost its connection, which runs through the API server; a proxy, the API server or the kubelet may have been restarted"
	switch {
	case l.pod == nil:
		return "", "was deleted"
	case l.pod.nodeFault() != "":
		return l.pod.nodeFault(), ""
	case l.pod.removal() != "":
		return "", l.pod.removal()
	case l.workerDied:
		return "", ""
	case l.pod.hasEnded() || l.othersEnded:
		// The worker did not crash, and a kubelet that reports the pod's end is alive.
		return "", cut
	case l.streamEnded:
		return "Kubernetes still lists the pod as running, so the node's kubelet or container runtime has stopped", ""
	default:
		return "", ""
	}
}
