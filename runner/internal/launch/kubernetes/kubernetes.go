// Package kubernetes starts each worker in a pod on its node, and talks to it through
// `kubectl exec`. It installs nothing in the cluster, and its Jobs remove themselves.
package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"muster/config"
	"muster/config/launcher"
	"muster/config/launcher/kubectl"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/internal/bootstrap"
	"muster/schemas"
)

const (
	// maxUploads limits the streams that are being opened at once, since all uploads pass through the API server.
	maxUploads = 16
	// leastTimeout leaves a call time for a login plugin, even where timeouts.connect is short.
	leastTimeout = 20 * time.Second
	// removalTimeout bounds the wait for the pods to go. After an interrupt, Kubernetes is left to finish alone.
	removalTimeout, hurriedRemoval = 30 * time.Second, time.Second
)

type kubernetesLauncher struct {
	setup   *config.Setup
	options launch.Options
	slots   chan struct{}
	// name starts the name of each Job of this run.
	name string

	// settings are the cluster file's. Open adds the context and the namespace.
	settings  schemas.Kubernetes
	client    kubectl.Client
	bootstrap *bootstrap.Bootstrap
	// pods has the pod of each node, by the node's name.
	pods   map[string]*pod
	listed *listing[podObject]
	events *listing[event]
	jobs   *jobs
	// revocation is the first reason for which a pod could not start that is no node's fault.
	revocation  atomic.Pointer[launch.Revocation]
	interrupted <-chan struct{}
}

// New returns the launcher for the cluster of a setup.
func New(setup *config.Setup, options launch.Options) launch.Launcher {
	return &kubernetesLauncher{
		setup: setup, options: options, slots: make(chan struct{}, maxUploads),
		name: "muster-" + strings.ToLower(rand.Text()[:10]), settings: *cmp.Or(setup.Cluster.Kubernetes, &schemas.Kubernetes{}),
	}
}

func (l *kubernetesLauncher) Describe(record *schemas.ClusterRecord) {
	record.Launcher = launcher.Kubernetes.Name
	record.Kubernetes = new(l.settings)
}

func (l *kubernetesLauncher) Open(ctx context.Context, nodes []schemas.Node) error {
	l.interrupted = ctx.Done()
	var err error
	l.bootstrap, err = bootstrap.New(l.setup)
	if err != nil {
		return err
	}
	l.bootstrap.DefaultTo(workDir)
	if err := l.chooseContext(ctx); err != nil {
		return err
	}
	allowed, err := l.checkPermissions(ctx)
	if err != nil {
		return err
	}
	if err := l.planPods(ctx, nodes, allowed); err != nil {
		return err
	}

	var manifests []jobManifest
	for _, node := range nodes {
		p := l.pods[node.Name]
		if p.refusal != nil {
			continue
		}
		manifest, err := l.jobFor(p)
		if err != nil {
			return err
		}
		manifests = append(manifests, manifest)
	}
	if len(manifests) == 0 {
		return nil // Each node gives its own reason in Start.
	}
	if err := l.dryRun(ctx, manifests[0]); err != nil {
		return err
	}
	l.listed = newListing(l.listPods)
	if allowed[listEvents] {
		l.events = newListing(l.listEvents)
	}
	l.jobs = newJobs(l.client, func(line string) { l.options.Log("runner", []string{line}) })
	return l.jobs.create(ctx, manifests)
}

// chooseContext fixes the context and the namespace, so that the user may switch to others during a long run.
func (l *kubernetesLauncher) chooseContext(ctx context.Context) error {
	timeout := max(leastTimeout, time.Duration(l.setup.Config.Run.Timeouts.Connect))
	l.client = kubectl.Client{Context: l.settings.Context, Namespace: l.settings.Namespace, Env: launch.Environ(), Timeout: timeout}
	if l.client.Context == "" {
		// A runner that is itself in a pod has no context.
		printed, _ := l.client.Run(ctx, nil, "config", "current-context")
		l.client.Context = strings.TrimSpace(string(printed))
	}
	if l.client.Namespace == "" {
		// kubectl writes the namespace that it would use into a manifest, wherever it has it from.
		const probe = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "muster"}}`
		printed, err := l.client.Run(ctx, []byte(probe), "create", "--dry-run=client", "--validate=false", "--filename=-", "--output=jsonpath={.metadata.namespace}")
		if err != nil {
			return unreachable(err)
		}
		l.client.Namespace = strings.TrimSpace(string(printed))
	}
	l.settings.Context = l.client.Context
	l.settings.Namespace = l.client.Namespace
	return nil
}

func unreachable(err error) error {
	return fmt.Errorf("cannot reach the Kubernetes cluster: %w; `kubectl get pods` must work where muster runs", err)
}

func (l *kubernetesLauncher) Start(ctx context.Context, node schemas.Node, log func(string)) (*launch.Link, error) {
	p := l.pods[node.Name]
	if p.refusal != nil {
		return nil, p.refusal
	}
	link, err := p.start(ctx, log)
	if err == nil {
		l.jobs.release(p.job)
		return link, nil
	}
	l.jobs.abandon(p.job)
	if taken, ok := errors.AsType[*takenAway](err); ok {
		l.revocation.CompareAndSwap(nil, taken.revocation())
	}
	return nil, err
}

// Revoked tells only of the start. Once a worker runs, its link explains its loss.
func (l *kubernetesLauncher) Revoked() *launch.Revocation { return l.revocation.Load() }

func (l *kubernetesLauncher) Close() {
	if l.jobs == nil {
		return
	}
	if err := l.jobs.remove(); err != nil {
		l.options.Log("runner", []string{fmt.Sprintf("cannot delete the run's Jobs (%v); Kubernetes removes them by itself within 90s", err)})
		return
	}
	timeout := removalTimeout
	select {
	case <-l.interrupted:
		timeout = hurriedRemoval
	default:
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()

	// The next run would find the GPUs taken if it came before the pods had gone.
	var removals sync.WaitGroup
	for _, p := range l.pods {
		if !p.unresponsive.Load() {
			removals.Go(func() { _ = p.await(ctx, func(found *podObject) bool { return found == nil }) })
		}
	}
	removals.Wait()
}
