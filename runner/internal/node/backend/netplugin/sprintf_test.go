package netplugin

import (
	"fmt"
	"strings"
	"testing"
)

func TestSprintfFollowsC(t *testing.T) {
	const stale = 0xdead << 32 // the upper half of an int's register
	words := []uint64{stale | 0xffffffff, 1 << 40, 7}
	for format, want := range map[string]string{
		"%d %zu %s":        "-1 1099511627776 <7>",
		"%u %lx %03d%%":    "4294967295 10000000000 007%",
		"%.1f %x %p %-4s|": "2.5 ffffffff 0x10000000000 <7> |",
		"%d %d %d %s %f":   "-1 0 7 %s %f",
		"%*s %s":           "%*s %s",
		"%.3s %s":          "%.3s %s",
		"%f %f %s 100%":    "2.500000 %f %s 100%",
	} {
		if got := sprintf(format, words, []float64{2.5}, func(address uint64) string { return fmt.Sprintf("<%d>", address) }); got != want {
			t.Errorf("%q gives %q, want %q", format, got, want)
		}
	}
}

// A word that is taken for a pointer by mistake would crash a sound plugin's rank.
func FuzzSprintf(f *testing.F) {
	f.Add("%5.2f %-10s %llu %%s %")
	f.Fuzz(func(t *testing.T, format string) {
		followed := 0
		sprintf(format, []uint64{1, 2, 3}, []float64{4}, func(uint64) string { followed++; return "" })
		if followed > min(3, strings.Count(format, "s"), strings.Count(format, "%")) {
			t.Fatalf("%d pointers were followed", followed)
		}
	})
}
