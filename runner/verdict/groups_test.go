package verdict

import (
	"slices"
	"strings"
	"testing"

	"muster/schemas"
)

// splitCriteria has six nodes of two ranks, and a limit that 1 MiB in 10 µs meets.
func splitCriteria(split schemas.Split) Criteria {
	return Criteria{
		Case:     schemas.Resolved{Collective: "broadcast", DataType: schemas.Float, Sizes: []schemas.Size{1 << 20}, Split: split},
		Topology: schemas.Topology{NumRanks: 12, RanksPerNode: 2, RequiredNodes: 6},
		Nodes:    []string{"n1", "n2", "n3", "n4", "n5", "n6"},
		Validation: schemas.ValidationConfig{
			Profile: schemas.ProfileThresholds, Thresholds: schemas.Thresholds{"broadcast": {BusBW: map[schemas.Size]float64{1 << 20: 100}}},
		},
	}
}

// groupRows has each group take the given time. A group with a time of 0 has no rows.
func groupRows(times ...float64) (rows []schemas.Row) {
	for group, time := range times {
		for inPlace := 0; inPlace < 2 && time > 0; inPlace++ {
			speed := (1 << 20) / time / 1e3
			rows = append(rows, schemas.Row{
				Name: schemas.Broadcast.RowName(), Type: schemas.Float, Ranks: 12 / len(times), Size: 1 << 20, RequestedSize: 1 << 20,
				InPlace: inPlace, Group: &group, Time: time, AlgBW: speed, BusBW: speed, Wrong: new(int64),
			})
		}
	}
	return rows
}

func TestEveryFailingGroupIsRecordedByItsNodes(t *testing.T) {
	criteria := splitCriteria("div 4")
	checks := Worst(criteria.Judge(groupRows(10, 20, 30)), criteria.Judge(groupRows(10, 40, 10)))
	c := schemas.Case{Metrics: schemas.Metrics{Rows: groupRows(10, 40, 30)}}
	for _, gate := range []schemas.Check{checks[len(checks)-1], criteria.archivedGates(c)[0]} {
		want := []string{"group 1 (n[3-4]): 26.21 GB/s", "group 2 (n[5-6]): 34.95 GB/s"}
		if !slices.EqualFunc(strings.Split(gate.Reason, "\n"), want, strings.HasPrefix) {
			t.Errorf("the reason is %q", gate.Reason)
		}
		if *gate.Group != 1 || len(gate.FailedGroups) != 2 || !slices.Equal(gate.Nodes, criteria.Nodes[2:]) {
			t.Errorf("the gate is %+v", gate)
		}
	}
}

func TestASlowRailBlamesNoNode(t *testing.T) {
	checks := splitCriteria(schemas.SplitRail).Judge(groupRows(10, 20))
	if gate := checks[len(checks)-1]; !strings.HasPrefix(gate.Reason, "rail 1: ") || gate.Nodes != nil {
		t.Errorf("the gate is %+v", gate)
	}
}

func TestMissingRowsBlameNoGroup(t *testing.T) {
	checks := splitCriteria(schemas.SplitNode).Judge(groupRows(0, 10, 10, 10, 0, 10))
	for _, check := range []schemas.Check{checks[0], checks[slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Name.Gate() })]} {
		if check.Status != schemas.Failed || check.Group != nil || check.Nodes != nil {
			t.Errorf("the check is %+v", check)
		}
	}
}
