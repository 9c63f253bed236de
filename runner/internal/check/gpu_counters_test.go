package check

import (
	"maps"
	"testing"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

func TestGPUCountersAroundACase(t *testing.T) {
	type counters = schemas.GPUCounters
	before := counters{
		schemas.ECCCorrected: 1, schemas.ECCUncorrected: 1, schemas.RepairsPending: 0, schemas.PCIeReplays: 2,
		schemas.PCIeRecoveries: 9, schemas.LinksUp: 7, schemas.LinkUncorrected: 0,
	}
	for name, test := range map[string]struct {
		after        counters
		unused, gone bool
		status       schemas.CheckStatus
		notes        int
	}{
		"nothing":           {status: schemas.Passed},
		"change of speed":   {after: counters{schemas.PCIeRecoveries: 11}, status: schemas.Passed},
		"correctable":       {after: counters{schemas.ECCCorrected: 1e6, schemas.PCIeReplays: 1e6, schemas.RepairsPending: 1}, status: schemas.Passed, notes: 3},
		"uncorrectable":     {after: counters{schemas.ECCUncorrected: 2}, status: schemas.Failed},
		"error on a link":   {after: counters{schemas.LinkUncorrected: 1}, status: schemas.Failed},
		"link down":         {after: counters{schemas.LinksUp: 6}, status: schemas.Failed},
		"gone":              {gone: true, status: schemas.Failed},
		"reset":             {after: counters{schemas.ECCUncorrected: 0}, status: schemas.NotChecked},
		"GPU without ranks": {after: counters{schemas.ECCUncorrected: 2}, unused: true, status: schemas.Passed, notes: 1},
	} {
		c := healthy()
		c.Nodes = c.Nodes[:1]
		c.Nodes[0].Ranks = c.Nodes[0].Ranks[:1]
		c.Nodes[0].Ranks[0].GPU.BusID = "0000:05:00.3" // a partition
		first := []probe.GPUReading{{BusID: "0000:05:00.0", Counters: before}, {BusID: "0000:15:00.0", Counters: before}}
		second := []probe.GPUReading{first[0], first[1]}
		changed := &second[0]
		if test.unused {
			changed = &second[1]
		}
		changed.Counters = maps.Clone(before)
		maps.Copy(changed.Counters, test.after)
		if test.gone {
			second = second[1:]
		}
		health := &probe.Health{GPUs: probe.CompareGPUs(first, second)}
		got := named(t, c.AroundCase([]PostCaseHealth{{Health: health}}), schemas.CheckGPUCounters)
		if got.Status != test.status || len(got.Notes) != test.notes {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
