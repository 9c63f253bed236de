package config

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
)

// AdoptCases takes in cases that another tool ran. It gives them the keys that
// they would have in a run of muster's, and ids and names where they have none.
// It returns a config that says only what all of them have in common.
func AdoptCases(cases []schemas.Case, topology schemas.Topology) schemas.Config {
	config := schemas.Config{Validation: defaults().Validation, Artifacts: schemas.ArtifactsConfig{Reports: []schemas.ReportFormat{}}}
	config.Validation.Profile = schemas.ProfileSmoke
	config.Run = schemas.RunConfig{
		NumRanks: topology.NumRanks, RanksPerNode: topology.RanksPerNode,
		DataType:   common(cases, func(r schemas.Resolved) schemas.DataType { return r.DataType }),
		StartSize:  common(cases, func(r schemas.Resolved) schemas.Size { return r.StartSize }),
		EndSize:    common(cases, func(r schemas.Resolved) schemas.Size { return r.EndSize }),
		StepFactor: common(cases, func(r schemas.Resolved) int { return r.StepFactor }),
		StepBytes:  common(cases, func(r schemas.Resolved) schemas.Size { return r.StepBytes }),
		Warmups:    common(cases, func(r schemas.Resolved) int { return r.Warmups }),
		Iterations: common(cases, func(r schemas.Resolved) int { return r.Iterations }),
		Cycles:     common(cases, func(r schemas.Resolved) int { return r.Cycles }),
	}

	// As in a matrix, a name gives the op and the root if they vary.
	varied := schemas.Dimensions{}
	if slices.ContainsFunc(cases, func(c schemas.Case) bool { return cmp.Or(c.Resolved.Op, schemas.Sum) != schemas.Sum }) {
		varied[opDimension] = []string{}
	}
	if slices.ContainsFunc(cases, func(c schemas.Case) bool { return c.Resolved.Root != nil && *c.Resolved.Root != 0 }) {
		varied[rootDimension] = []string{}
	}
	for i := range cases {
		c := &cases[i]
		c.CaseID = cmp.Or(c.CaseID, fmt.Sprintf("c%d_%s", i, c.Resolved.Collective))
		c.Name = cmp.Or(c.Name, caseName(c.Resolved, "", varied))
		if !slices.Contains(config.Run.Collectives, c.Resolved.Collective) {
			config.Run.Collectives = append(config.Run.Collectives, c.Resolved.Collective)
		}
	}
	assignIDs(cases)
	return config
}

// common is the value that all the cases have, or else zero.
func common[T comparable](cases []schemas.Case, of func(schemas.Resolved) T) (value T) {
	if len(cases) == 0 || slices.ContainsFunc(cases, func(c schemas.Case) bool { return of(c.Resolved) != of(cases[0].Resolved) }) {
		return value
	}
	return of(cases[0].Resolved)
}
