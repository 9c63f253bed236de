package verdict

import (
	"slices"
	"strings"

	"muster/schemas"
)

func init() { kinds[schemas.KindFabric] = kindRules{missing: missingFabric} }

func missingFabric(view schemas.StageView) []Reason {
	if len(view.Units) == 0 {
		return []Reason{nothingShown("no RDMA link was tested")}
	}
	for _, unit := range view.Units {
		passed := func(name schemas.CheckName) bool {
			return slices.ContainsFunc(unit.Checks, func(c schemas.Check) bool { return c.Name == name && c.Status == schemas.Passed })
		}
		switch result := unit.Fabric; {
		case result == nil || len(result.Tests) == 0:
			return []Reason{nothingShown("no RDMA link was tested")}
		case len(result.Faults) > 0:
			return []Reason{nothingShown("the fabric test found a fault: " + result.Faults[0].Message)}
		case len(result.Doubts) > 0:
			return []Reason{nothingShown(strings.Join(result.Doubts, "\n"))}
		case !passed(schemas.CheckFabricReach) || !passed(schemas.CheckFabricData):
			return []Reason{nothingShown("run.json does not show that every RDMA port delivered correct data")}
		}
	}
	return nil
}
