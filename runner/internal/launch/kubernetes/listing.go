package kubernetes

import (
	"context"
	"strings"
	"time"

	"muster/config/launcher/kubectl"
)

// leastPause is the least time between two listings.
const leastPause = 300 * time.Millisecond

// A listing is one question to the API server that all nodes share. Its answer has an item for each Job, by name.
type listing[Item any] struct {
	list func(context.Context) (map[string]*Item, error)
	// turn is held by the caller that asks.
	turn chan struct{}

	items            map[string]*Item
	err              error
	started, resumes time.Time
}

func newListing[Item any](list func(context.Context) (map[string]*Item, error)) *listing[Item] {
	return &listing[Item]{list: list, turn: make(chan struct{}, 1)}
}

// find returns a Job's item, or nil, from a listing that began after the given time.
func (l *listing[Item]) find(ctx context.Context, job string, after time.Time) (*Item, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.started.After(after) {
		return l.items[job], l.err
	}
	select {
	case <-time.After(time.Until(l.resumes)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	started := time.Now()
	items, err := l.list(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err() // The other callers may have more time.
	}
	l.items, l.err, l.started = items, err, started
	// A large cluster is asked less often, so that muster keeps its API server busy for at most half of the time.
	const longestPause = 3 * time.Second
	l.resumes = time.Now().Add(min(max(leastPause, time.Since(started)), longestPause))
	return l.items[job], l.err
}

func (l *kubernetesLauncher) listPods(ctx context.Context) (map[string]*podObject, error) {
	pods, err := kubectl.List[*podObject](ctx, l.client, "pods", "--selector="+runLabel+"="+l.name)
	byJob := map[string]*podObject{}
	for _, p := range pods {
		byJob[p.Metadata.Labels[jobLabel]] = p
	}
	return byJob, err
}

// listEvents keeps the latest event of each Job and its pod.
func (l *kubernetesLauncher) listEvents(ctx context.Context) (map[string]*event, error) {
	events, err := kubectl.List[*event](ctx, l.client, "events")
	latest := map[string]*event{}
	for _, e := range events {
		// A Job is named NAME-3, and its pod NAME-3-x7k2p.
		rest, ours := strings.CutPrefix(e.InvolvedObject.Name, l.name+"-")
		number, _, _ := strings.Cut(rest, "-")
		job := l.name + "-" + number
		if ours && e.tellsOfProgress() && (latest[job] == nil || !e.at().Before(latest[job].at())) {
			latest[job] = e
		}
	}
	return latest, err
}
