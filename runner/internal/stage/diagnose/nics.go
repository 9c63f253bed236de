package diagnose

import (
	"context"
	"slices"

	"muster/runner/internal/rdma"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/fabric"
	"muster/schemas"
)

// probeNICs tests the ports of the nodes that have a slow rail, without their GPUs, beside those of good nodes.
func (d *diagnosis) probeNICs(ctx context.Context) {
	const leastGood = 3
	suspected, slowRail := map[string]bool{}, map[string]bool{}
	for _, suspect := range d.search.Conclude().Suspects {
		d.describe(&suspect)
		for _, name := range suspect.Nodes {
			suspected[name] = true
			slowRail[name] = slowRail[name] || suspect.Kind == schemas.SuspectRail && len(suspect.NICs) > 0
		}
	}
	var slow, good []int
	for place, node := range d.search.Nodes {
		switch {
		case slowRail[node.Name]:
			slow = append(slow, place)
		case !suspected[node.Name]:
			good = append(good, place)
		}
	}
	if len(slow) == 0 || len(good) < 2 {
		return
	}
	places := append(slow, good[:min(len(good), max(leastGood, len(slow)))]...)
	slices.Sort(places)
	d.unit.Progress(stage.Progress{Activity: "diagnosis, the NICs without the GPUs", Done: 1})
	d.probe = fabric.NewProbe(ctx, d.unit.Nodes, places, d.method.Env)
}

// nicEvidence says of each of a slow rail's ports whether it is slow by itself.
func (d *diagnosis) nicEvidence(suspect *schemas.Suspect) (evidence []string) {
	for _, nic := range suspect.NICs {
		text := d.probe.Explain(suspect.Nodes[0], rdma.Name(nic))
		if text != "" && suspect.Kind == schemas.SuspectRail {
			evidence = append(evidence, text)
		}
	}
	return evidence
}
