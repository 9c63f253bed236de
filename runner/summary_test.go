package runner

import (
	"testing"
	"time"

	"muster/config"
	"muster/runner/verdict"
	"muster/schemas"
)

func TestANodeIsGoodOnlyOnceEveryStageHasConfirmedIt(t *testing.T) {
	setup := loadPlan(t, "{host: n1}, {host: n2}", "all", "{name: a, scope: node}", "{name: b, scope: node}")
	nodesOf := func(run *schemas.Run) [2][]string {
		nodes := verdict.Summarize(run).Nodes
		return [2][]string{nodes.Good, nodes.Undecided}
	}
	both, none := []string{"n1", "n2"}, []string{}

	whole := attempt{setup: setup}.run(t)
	equal(t, "after both stages", nodesOf(whole), [2][]string{both, none})
	oneStage := attempt{setup: setup, flags: config.Flags{Only: []string{"a"}}}.run(t)
	equal(t, "after one stage", nodesOf(oneStage), [2][]string{none, both})
	killed := attempt{setup: setup, killAt: workTime + 700*time.Millisecond}.run(t)
	equal(t, "after a kill", nodesOf(killed), [2][]string{none, both})
	unconfirmed := attempt{setup: setup, resume: whole, flags: config.Flags{Only: []string{"a"}}}.run(t)
	equal(t, "with a stage that has only an earlier attempt's results", nodesOf(unconfirmed), [2][]string{none, both})
}
