package report

import (
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// changeNotices say that the config or the nodes changed between attempts, since a reader would otherwise assume a repair.
func (v *view) changeNotices() (notices []doc.Fact) {
	var limits, settings []string
	for _, s := range v.stages {
		switch {
		case s.Status != schemas.StagePassed:
		case s.changedLimits():
			limits = append(limits, s.Name)
		case s.failedUnderOtherSettings():
			settings = append(settings, s.Name)
		}
	}
	if len(limits) > 0 {
		text := "An earlier attempt missed a limit in " + strings.Join(limits, ", ") + ". That limit was changed or removed for the attempt that passed."
		notices = append(notices, doc.Fact{Label: "Limits were changed", Text: text})
	}
	if len(settings) > 0 {
		text := "An earlier attempt failed in " + strings.Join(settings, ", ") + ". The attempt that passed had other settings there, so it may not have repeated the test that failed."
		notices = append(notices, doc.Fact{Label: "Settings were changed", Text: text})
	}
	if removed := v.removedNodes(); len(removed) > 0 {
		text := "An earlier attempt tested " + brief(words.Nodes(removed), 1) + ", which this attempt's list of nodes lacks, and which the verdict does not cover."
		notices = append(notices, doc.Fact{Label: "Nodes were removed", Text: text})
	}
	return notices
}

// removedNodes are those of earlier attempts that this one has not tested, and has not named as unused or excluded either.
func (v *view) removedNodes() []string {
	listed := map[string]bool{}
	for _, name := range slices.Concat(nodeNames(v.nodes), v.Cluster.UnusedNodes, valueOf(v.Exclusion).Nodes) {
		listed[name] = true
	}
	var earlier []string
	for _, s := range v.stages {
		for _, old := range s.Attempts {
			earlier = append(earlier, old.Unit.Nodes...)
		}
	}
	return filter(distinct(earlier), func(name string) bool { return !listed[name] })
}

func (s *stage) failedUnderOtherSettings() bool {
	return slices.ContainsFunc(s.earlierFailures, func(f *unitFailure) bool {
		return f.tone == doc.Bad && f.settings != "" && f.settings != s.Settings
	})
}

// changedLimits reports whether a limit that an earlier attempt missed is not among those that the stage has now.
func (s *stage) changedLimits() bool {
	type limit struct {
		name             schemas.CheckName
		size             schemas.Size
		inPlace          int
		value, tolerance float64
	}
	limitOf := func(c schemas.Check) limit {
		return limit{c.Name, c.RequestedSize, valueOf(c.InPlace), valueOf(c.Limit), valueOf(c.Tolerance)}
	}
	now := map[limit]bool{}
	for _, g := range s.gates {
		now[limitOf(g.Check)] = true
	}
	for _, f := range s.earlierFailures {
		for _, c := range f.cases {
			for _, check := range filter(c.Checks, isThreshold) {
				if check.Status == schemas.Failed && check.Measured != nil && !now[limitOf(check)] {
					return true
				}
			}
		}
	}
	return false
}
