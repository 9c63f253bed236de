// Package regression holds a candidate's times against a baseline's. It does no
// I/O. A comparison passes only if every key has shown that it is no slower.
package regression

import (
	"fmt"
	"maps"
	"slices"

	"muster/runner/internal/stats"
	"muster/schemas"
	"muster/schemas/words"
)

// Why a key is inconclusive.
const (
	onlyInBaseline  = "only the baseline has it"
	onlyInCandidate = "only the candidate has it"
	tooFewSamples   = "too few samples"
	tooNoisy        = "too noisy to rule out a slowdown"
)

// Compare pools the runs of each side, of which there must be at least one. A measurement counts
// once, however many of the runs hold a copy of it, and not at all if a resumed run has replaced it.
func Compare(baseline, candidate []*schemas.Run, sensitivity schemas.Sensitivity) *schemas.Comparison {
	baseline, resumedBefore := withoutResumed(baseline)
	candidate, resumedAfter := withoutResumed(candidate)
	byStage := severalStages(baseline, candidate)
	allBefore, copiesBefore := withoutCopies(baseline, byStage)
	allAfter, copiesAfter := withoutCopies(candidate, byStage)
	allBefore, soaksBefore := withoutSoaks(allBefore)
	allAfter, soaksAfter := withoutSoaks(allAfter)
	before, _ := withoutShared(allBefore, allAfter)
	after, shared := withoutShared(allAfter, allBefore)
	before, after, carriedOver := withoutCarriedOver(before, after)
	comparison := &schemas.Comparison{
		Baseline: describe(runsOf(before, baseline)), Candidate: describe(runsOf(after, candidate)), Sensitivity: sensitivity,
	}

	timesBefore, timesAfter := gather(before), gather(after)
	j := judge{sensitivity: sensitivity, common: commonKeys(timesBefore, timesAfter), trimmer: trimmer{}}
	comparison.Groups = j.groups(timesBefore, timesAfter)

	incomparable := slices.Concat(altered(baseline, candidate), unlikeness(baseline, candidate))
	comparison.Reasons = slices.Concat(
		incomparable, flaws(schemas.Baseline, baseline), flaws(schemas.Candidate, candidate),
		carriedOver, uncheckedImprovements(comparison.Groups, after), j.doubts(comparison.Groups))
	comparison.Warnings = slices.Concat(
		warnings(baseline, candidate), resumedBefore, resumedAfter, copiesBefore, copiesAfter, shared,
		leftOutSoaks(soaksBefore+soaksAfter), slowestUnits(comparison.Groups, after),
		uncheckedData(schemas.Baseline, before), uncheckedData(schemas.Candidate, after))
	switch {
	case comparison.Total().Regressions > 0 && len(incomparable) == 0:
		comparison.Status = schemas.RunFailed
	case len(comparison.Reasons) > 0:
		comparison.Status = schemas.RunInconclusive
	default:
		comparison.Status = schemas.RunPassed
	}
	return comparison
}

func commonKeys(before, after samples) (keys int) {
	for group, rows := range before.times {
		for at := range rows {
			if after.times[group][at] != nil {
				keys++
			}
		}
	}
	return keys
}

type judge struct {
	sensitivity schemas.Sensitivity
	// common counts the keys that both sides have, each of which is a chance for a false alarm.
	common  int
	trimmer trimmer
}

func (j judge) groups(before, after samples) []schemas.ComparedGroup {
	groups := []schemas.ComparedGroup{}
	onlyAfter := slices.DeleteFunc(slices.Clone(after.groups), func(name string) bool { return before.times[name] != nil })
	for _, name := range slices.Concat(before.groups, onlyAfter) {
		group := schemas.ComparedGroup{Name: name, Keys: []schemas.ComparedKey{}}
		rows := slices.AppendSeq(slices.Collect(maps.Keys(before.times[name])), maps.Keys(after.times[name]))
		slices.SortFunc(rows, schemas.RowKey.Compare)
		counts := map[schemas.KeyVerdict]int{}
		for _, at := range slices.Compact(rows) {
			key := j.key(at, thin(before.times[name][at]), thin(after.times[name][at]))
			group.Keys = append(group.Keys, key)
			counts[key.Verdict]++
		}
		group.Regressions = counts[schemas.Regression]
		group.Improvements = counts[schemas.Improvement]
		group.Inconclusive = counts[schemas.Inconclusive]
		groups = append(groups, group)
	}
	return groups
}

func summarise(times []float64) schemas.Samples {
	if len(times) == 0 {
		return schemas.Samples{}
	}
	return schemas.Samples{Count: len(times), MedianUS: stats.Median(slices.Clone(times))}
}

func (j judge) key(at schemas.RowKey, before, after []float64) schemas.ComparedKey {
	key := schemas.ComparedKey{
		RequestedSize: at.RequestedSize, InPlace: at.InPlace, Verdict: schemas.Inconclusive, Baseline: summarise(before), Candidate: summarise(after),
	}
	switch {
	case len(after) == 0:
		key.Reason = onlyInBaseline
		return key
	case len(before) == 0:
		key.Reason = onlyInCandidate
		return key
	}
	pairs := changes(before, after)
	change := stats.MedianOfSorted(pairs)
	key.Change = &change
	if !decidable(len(before), len(after), j.common) {
		key.Reason = tooFewSamples
		return key
	}

	beyond := j.trimmer.beyond(len(before), len(after))
	key.Low = new(pairs[beyond])
	key.High = new(pairs[len(pairs)-1-beyond])
	key.P = new(pValue(before, after, change > 0))
	effect := j.sensitivity.Large
	if at.RequestedSize <= j.sensitivity.SmallUpTo {
		effect = j.sensitivity.Small
	}
	significant := *key.P <= significance(j.common)
	switch {
	case significant && change >= effect.Flag:
		key.Verdict = schemas.Regression
	case significant && change <= -effect.Flag:
		key.Verdict = schemas.Improvement
	case *key.High < effect.RuleOut:
		key.Verdict = schemas.Unchanged
	default:
		key.Reason = tooNoisy
	}
	return key
}

// doubts says why keys are inconclusive, each cause with its remedy.
func (j judge) doubts(groups []schemas.ComparedGroup) (reasons []string) {
	if j.common == 0 {
		reasons = append(reasons, "the sides have no key in common: they differ in collective, type, variables or sizes")
	}
	counts := map[string]int{}
	for _, group := range groups {
		for _, key := range group.Keys {
			counts[key.Reason]++
		}
	}
	for _, doubt := range []struct{ cause, text string }{
		{onlyInBaseline, "the candidate lacks %s"},
		{onlyInCandidate, "the baseline lacks %s"},
		{tooFewSamples, fmt.Sprintf("too few samples for %%s: each side needs %d, from cycles, repeats or further runs", SamplesNeeded(j.common))},
		{tooNoisy, "noise hides whether %s got slower: take more samples or iterations, or accept a larger rule_out"},
	} {
		if counts[doubt.cause] > 0 {
			reasons = append(reasons, fmt.Sprintf(doubt.text, words.Count(counts[doubt.cause], "key")))
		}
	}
	return reasons
}
