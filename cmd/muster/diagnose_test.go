package main

import (
	"slices"

	"muster/schemas/words"
)

func (b *bed) diagnose(s spec, flags ...string) *outcome {
	b.Helper()
	return b.prepareRun("diagnose", b.config(s), flags...).start().finish()
}

func (o *outcome) suspects(want ...string) *outcome {
	o.Helper()
	o.expect(o.Diagnosis != nil, "there is no diagnosis")
	var got []string
	for _, s := range o.Diagnosis.Suspects {
		got = append(got, words.Suspect(s))
		o.says("Suspect "+words.Suspect(s)).expect(len(s.Evidence) > 0, "%s has no evidence", words.Suspect(s))
	}
	o.expect(slices.Equal(got, want), "the suspects are %q, want %q", got, want)
	return o
}

// untimed is for tests of faults other than slowness: a part would have to be a million times slower.
const untimed = "diagnose: {slow_by: 0.999999}"
