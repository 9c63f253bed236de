package cluster

import (
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/node/probe"
	"muster/schemas"
	"muster/schemas/words"
)

// warnOfOtherRuns tells of each other muster once in a run. seen has, by place, those that each node has shown.
func (g *Group) warnOfOtherRuns(seen [][]probe.RunName) {
	if g.cluster.site.Warn == nil || slices.Contains(g.Config.Checks.Ignore, schemas.HealthCheck(schemas.CheckOtherRuns)) {
		return
	}
	var order []probe.RunName
	nodes := map[probe.RunName][]string{}
	for place, others := range seen {
		for _, other := range others {
			if nodes[other] == nil {
				order = append(order, other)
			}
			nodes[other] = append(nodes[other], g.Nodes[place].Name)
		}
	}
	for _, other := range order {
		if _, told := g.cluster.otherRuns.LoadOrStore(other, true); !told {
			hosts := strings.Join(words.Hosts(nodes[other]), ",")
			g.cluster.site.Warn(fmt.Sprintf("another muster is using %s: %s; each run may slow the other", hosts, other))
		}
	}
}
