package slurm

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEndings(t *testing.T) {
	for record, want := range map[string]string{
		"7 JobName=a JobState=RUNNING Reason=None Dependency=(null)":                "",
		"7 JobName=a JobState=b UserId=c(1) JobState=RUNNING Reason=Prolog Nice=0":  "",
		"7 JobName=a JobState=SUSPENDED Reason=None Dependency=(null)":              "",
		"7 JobName=a JobState=COMPLETING Reason=TimeLimit Dependency=(null)":        "COMPLETING, TimeLimit",
		"7 JobName=a JobState=NODE_FAIL Reason=None Dependency=(null)":              "NODE_FAIL",
		"7 JobName=a JobState=PENDING Reason=BeginTime Dependency=(null) Requeue=1": "PENDING, BeginTime",
	} {
		if got := endingOf(record); got != want {
			t.Errorf("%s: got %q, want %q", record, got, want)
		}
	}
}

func TestDevicesAreCountedByNameForEachNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record, want := "7 NumNodes=3 JOB_GRES=gpu:99", map[string][]string{}
		for i := range rapid.IntRange(1, 4).Draw(t, "shares") {
			listed := rapid.SliceOfN(rapid.Just("bandwidth:lustre(CNT:4G)"), 0, 1).Draw(t, "counters")
			var request []string
			for _, name := range []string{"gpu", "nic"} {
				total := 0
				for _, kind := range rapid.SliceOfN(rapid.SampledFrom([]string{"", ":a100", ":1g.5gb", ":2080", ":(null)"}), 0, 2).Draw(t, "types") {
					count := rapid.IntRange(1, 16).Draw(t, "count")
					listed, total = append(listed, fmt.Sprintf("%s%s:%d(IDX:0,2-3)", name, kind, count)), total+count
				}
				if total > 0 {
					request = append(request, fmt.Sprint(name, ":", total))
				}
			}
			nodes := fmt.Sprintf("r%dn[1-2,7]", i)
			record += fmt.Sprintf("   Nodes=%s CPU_IDs=0-3,8 Mem=0 GRES=%s", nodes, strings.Join(listed, ","))
			if key := strings.Join(request, ","); key != "" {
				want[key] = append(want[key], nodes)
			}
		}
		if got := devicesOf(record + " MinCPUsNode=1"); !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: got %v, want %v", record, got, want)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add("7 JobState=RUNNING Reason=None Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=gpu:a:4(IDX:0-3),nic:2(IDX:0,2)")
	f.Fuzz(func(t *testing.T, record string) {
		endingOf(record)
		for request := range devicesOf(record) {
			for part := range strings.SplitSeq(request, ",") {
				if strings.Count(part, ":") != 1 || strings.ContainsAny(part, " ()") {
					t.Errorf("srun would get --gres=%s", request)
				}
			}
		}
	})
}
