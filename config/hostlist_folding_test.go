package config

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/schemas/words"
)

// Reports and diagnoses print folded names for the user to give back.
func TestFoldedHostsExpandToTheSame(t *testing.T) {
	if got := words.Hosts([]string{"gpu08", "gpu09", "gpu10", "gpu12", "spare", "n1"}); !slices.Equal(got, []string{"gpu[08-10,12]", "spare", "n1"}) {
		t.Errorf("got %q", got)
	}
	name := rapid.StringMatching(`(n|r1n|10\.0\.0\.)(0?[0189]|1[01]|99|100|[19]999999999?|)(|-ib0|-ib1|\.dc1)`)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(name, 1, 12).Draw(t, "names")
		folded := strings.Join(words.Hosts(names), ",")
		if got, err := expandHosts(folded, maxNodes); err != nil || !slices.Equal(got, names) {
			t.Fatalf("%s gives %q, %v", folded, got, err)
		}
	})
}
