package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"muster/config/launcher/kubectl"
)

// A pod that is waiting for its node or its image has no process that could notice a killed runner.
// So each Job starts with a short deadline, which the runner keeps moving until the worker runs.
// It then lifts the deadline, because the pod ends with its worker, and a long run must not depend on
// a login that may expire. The lease, keepFinished and gracePeriod together stay below 90 seconds.
const (
	lease         = 45 * time.Second
	renewInterval = 10 * time.Second
)

const (
	// One kubectl handles a batch of Jobs one after another, and several batches run at once.
	batchSize, maxBatches = 32, 8
	// deleteTimeout bounds the deletion of a batch. It keeps a cluster that does not answer from holding up the end.
	deleteTimeout = 10 * time.Second
)

type jobState int

const (
	// The deadline of a starting Job is renewed.
	starting jobState = iota
	// The deadline of a Job whose worker runs has yet to be lifted.
	running
	// A settled Job needs nothing more: its deadline has been lifted, or is left to pass.
	settled
)

// jobs creates the Jobs of one run, keeps them alive while they start, and deletes them.
type jobs struct {
	client kubectl.Client
	log    func(string)
	// remove deletes the Jobs. Further calls return the result of the first.
	remove func() error

	stopRenewing context.CancelFunc
	renewer      sync.WaitGroup

	mutex  sync.Mutex
	states map[string]jobState
}

func newJobs(client kubectl.Client, log func(string)) *jobs {
	j := &jobs{client: client, log: log, states: map[string]jobState{}}
	j.remove = sync.OnceValue(j.delete)
	var ctx context.Context
	ctx, j.stopRenewing = context.WithCancel(context.Background())
	j.renewer.Go(func() { j.renew(ctx) })
	return j
}

func (j *jobs) create(ctx context.Context, manifests []jobManifest) error {
	err := inBatches(manifests, func(batch []jobManifest) error {
		for _, job := range batch {
			j.set(job.Metadata.Name, starting)
		}
		_, err := j.client.Run(ctx, asStream(batch), "create", "--validate=false", "--filename=-")
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot create a Kubernetes Job for each node: %w", err)
	}
	return nil
}

// release notes that a Job's worker runs.
func (j *jobs) release(name string) { j.set(name, running) }

// abandon lets the deadline of a Job pass.
func (j *jobs) abandon(name string) { j.set(name, settled) }

func (j *jobs) set(name string, state jobState) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.states[name] = state
}

func (j *jobs) named(states ...jobState) (names []string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for name, state := range j.states {
		if slices.Contains(states, state) {
			names = append(names, name)
		}
	}
	return names
}

func (j *jobs) renew(ctx context.Context) {
	// A deadline counts from the Job's own start, so it needs no clock in common with the cluster.
	created := time.Now()
	ticks := time.NewTicker(renewInterval)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
		j.setDeadline(ctx, j.named(starting), new(int((time.Since(created) + lease).Seconds())))
		for _, name := range j.setDeadline(ctx, j.named(running), nil) {
			j.set(name, settled)
		}
	}
}

// setDeadline lifts the deadline if seconds is nil. It returns the Jobs that it has changed.
func (j *jobs) setDeadline(ctx context.Context, names []string, seconds *int) (changed []string) {
	patch := fmt.Sprintf(`--patch={"spec": {"activeDeadlineSeconds": %s}}`, encode(seconds))
	var mutex sync.Mutex
	err := inBatches(names, func(batch []string) error {
		args := append([]string{"patch", "jobs.batch", "--type=merge", patch, `--output=jsonpath={.metadata.name}{" "}`}, batch...)
		printed, err := j.client.Run(ctx, nil, args...)
		mutex.Lock()
		defer mutex.Unlock()
		changed = append(changed, strings.Fields(string(printed))...)
		return err
	})
	if err != nil && ctx.Err() == nil {
		j.log(fmt.Sprintf("cannot change the deadline of a Job, and will try again: %v", err))
	}
	return changed
}

func (j *jobs) delete() error {
	j.stopRenewing()
	j.renewer.Wait()
	client := j.client
	client.Timeout = deleteTimeout
	return inBatches(j.named(starting, running, settled), func(batch []string) error {
		_, err := client.Run(context.Background(), nil, append([]string{"delete", "jobs.batch", "--ignore-not-found", "--wait=false"}, batch...)...)
		return err
	})
}

// inBatches does all batches, and returns the first error.
func inBatches[T any](items []T, do func(batch []T) error) error {
	batches := slices.Collect(slices.Chunk(items, batchSize))
	errs := make([]error, len(batches))
	slots := make(chan struct{}, maxBatches)
	var all sync.WaitGroup
	for i, batch := range batches {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			errs[i] = do(batch)
		})
	}
	all.Wait()
	return cmp.Or(errs...)
}
