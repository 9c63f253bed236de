package tally

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"muster/schemas"
)

func TestAResumedSoakSumsUpAsAnUnbrokenOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	unbroken := &Soak{Largest: 2048}
	resumed := &Soak{Largest: 2048}
	for cycle := range 200 {
		var rows []schemas.Row
		for _, size := range []schemas.Size{1024, 2048} {
			microseconds := 10 + 5*random.Float64()
			rows = append(rows, schemas.Row{
				NumCycle: cycle, RequestedSize: size, Time: microseconds, BusBW: 1 / microseconds,
				CallCounts: schemas.CallCounts{Calls: 20, CallsCompared: 2},
			})
		}
		unbroken.Add(rows, time.Duration(cycle)*time.Second, "")
		resumed.Add(rows, time.Duration(cycle)*time.Second, "")
		if random.IntN(20) == 0 {
			resumed = ResumeSoak(2048, resumed.ResumableMetrics())
		}
	}
	if got, want := resumed.Metrics(), unbroken.Metrics(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got.Soak, want.Soak)
	}
}
