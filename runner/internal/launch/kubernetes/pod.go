package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"muster/runner/internal/launch"
	"muster/runner/internal/launch/internal/bootstrap"
	"muster/schemas"
)

// eventInterval is the time between two looks at the events, whose list can be long.
const eventInterval = 4 * time.Second

// A pod is one node's pod, from its plan to its end.
type pod struct {
	launcher *kubernetesLauncher
	node     schemas.Node
	job      string
	gpus     int
	// refusal says why the node gets no pod.
	refusal error
	// unresponsive says that the node's kubelet seems to be gone, so that nobody will confirm the pod's end.
	unresponsive atomic.Bool

	stream atomic.Pointer[stream]
}

// takenAway is the error of a pod that was lost through no fault of its node.
type takenAway struct{ reason string }

func (t *takenAway) Error() string { return t.reason }

func (t *takenAway) revocation() *launch.Revocation {
	return &launch.Revocation{
		Reason:  t.reason + "; no node is to blame, and `--resume` continues the run",
		Cleanup: "its pod ends once the worker hears nothing from the runner, and Kubernetes then removes its Job",
	}
}

func (p *pod) removed(how string) *takenAway {
	return &takenAway{fmt.Sprintf("the pod on %s %s", p.node.Name, how)}
}

func lostAPI(err error) *takenAway {
	return &takenAway{fmt.Sprintf("muster has lost the Kubernetes API server (%v)", err)}
}

// look returns the pod as it is now, or nil if there is none.
func (p *pod) look(ctx context.Context) (*podObject, error) {
	return p.launcher.listed.find(ctx, p.job, time.Now())
}

// await looks at the pod until a condition holds.
func (p *pod) await(ctx context.Context, holds func(*podObject) bool) error {
	for {
		found, err := p.look(ctx)
		if err != nil || holds(found) {
			return err
		}
	}
}

func (p *pod) start(ctx context.Context, log func(string)) (*launch.Link, error) {
	found, err := p.awaitRunning(ctx, log)
	if err != nil {
		return nil, err
	}
	l := p.launcher
	l.slots <- struct{}{}
	defer func() { <-l.slots }()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	link, err := l.bootstrap.Start(ctx, &shell{pod: p, name: found.Metadata.Name}, log)
	if err != nil {
		return nil, cmp.Or(p.causeOfFailedStart(ctx), err)
	}
	link.Address = found.Status.PodIP
	link.Image = &schemas.Image{Name: l.settings.Image, Digest: found.digest()}
	link.Sweep = p.sweep
	link.Explain = sync.OnceValue(func() launch.Explanation { return p.explainLoss(ctx) })
	p.stream.Load().explainSoon(link.Explain)
	return link, nil
}

// awaitRunning gives up sooner on a pod that something keeps from starting than on one that is pulling its image.
func (p *pod) awaitRunning(ctx context.Context, log func(string)) (*podObject, error) {
	settings := p.launcher.settings
	began := time.Now()
	answered, progressed := began, began
	var existed bool
	var reported string
	for {
		found, err := p.look(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil && time.Since(answered) > p.launcher.client.Timeout:
			return nil, lostAPI(err)
		case err != nil:
			continue
		case found == nil && existed:
			return nil, p.removed("was deleted")
		case found == nil:
		case found.nodeFault() == "" && found.removal() != "":
			return nil, p.removed(found.removal())
		case found.hasEnded():
			return nil, errors.New(found.failureToStart())
		case found.isReady():
			return found, nil
		}
		answered = time.Now()
		existed = found != nil

		var latest *event
		if p.launcher.events != nil && time.Since(began) > eventInterval {
			latest, _ = p.launcher.events.find(ctx, p.job, time.Now().Add(-eventInterval)) // Events only add detail.
		}
		why := obstacle(found, latest)
		switch {
		case why != "" && time.Since(progressed) > time.Duration(settings.PendingTimeout):
			p.unresponsive.Store(found != nil && len(found.Status.ContainerStatuses) == 0)
			return nil, fmt.Errorf("the pod did not start in %v (pending_timeout): %s", settings.PendingTimeout, why)
		case time.Since(began) > time.Duration(settings.StartTimeout):
			return nil, fmt.Errorf("the pod did not start in %v (start_timeout): %s", settings.StartTimeout, cmp.Or(why, "it may still be pulling its image"))
		case why == "":
			progressed = time.Now()
		case why != reported && time.Since(progressed) > eventInterval:
			reported = why
			log("the pod is waiting: " + why)
		}
	}
}

// causeOfFailedStart is nil unless the cluster has a better reason than the bootstrap's own.
func (p *pod) causeOfFailedStart(ctx context.Context) error {
	found, err := p.look(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return lostAPI(err)
	case found == nil:
		return p.removed("was deleted")
	case found.nodeFault() != "":
		return errors.New(found.nodeFault())
	case found.removal() != "":
		return p.removed(found.removal())
	default:
		return nil
	}
}

// sweep needs no process in the pod, since a container's processes end with it.
func (p *pod) sweep(ctx context.Context) error {
	hasEnded := func(found *podObject) bool { return found == nil || found.container().State.Terminated != nil }
	// The deletion has a timeout of its own, and Close waits for it.
	go func() { _ = p.launcher.jobs.remove() }()
	err := p.await(ctx, hasEnded)
	p.unresponsive.Store(err != nil)
	return err
}

// A shell runs the bootstrap in a pod.
type shell struct {
	pod  *pod
	name string
}

func (*shell) Name() string { return "kubectl exec" }

// Encrypts is true because the API server and the kubelet speak only TLS.
func (*shell) Encrypts() bool { return true }

// Prelude tells the pod's first process which process to follow. The bootstrap's shell becomes the worker.
func (*shell) Prelude() string { return "echo $$ >" + workerFile }

func (s *shell) Start(_ context.Context, line string) (*bootstrap.Command, error) {
	cmd := s.pod.launcher.client.Command(context.Background(), "exec", "--stdin", "--container="+containerName, s.name, "--", "bash", "--noprofile", "--norc", "-c", line)
	// Each node has a kubectl of its own, which copies bytes and needs no more than one thread for that.
	cmd.Env = append(cmd.Environ(), "GOMAXPROCS=1")
	process, err := launch.StartProcess(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot start kubectl: %w", err)
	}
	started := watchStream(process)
	if !s.pod.stream.CompareAndSwap(nil, started) {
		started.close()
		return nil, errors.New("the pod was given up")
	}
	return &bootstrap.Command{Stdin: process.Stdin, Stdout: process.Stdout, Stderr: process.Stderr, Wait: started.wait}, nil
}

func (s *shell) Close() {
	// A stream that starts after this must find the place taken.
	if !s.pod.stream.CompareAndSwap(nil, &stream{}) {
		s.pod.stream.Load().close()
	}
}
