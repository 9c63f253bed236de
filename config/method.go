package config

import (
	"slices"

	"muster/schemas"
)

// The keys of the run that together give the sizes.
var sizeKeys = []string{"sizes", "start_size", "end_size", "step_factor", "step_bytes"}

// checkSizes settles on one of the three ways to give sizes, and fills in the range of a list.
func checkSizes(d *document, run *schemas.RunConfig) {
	path := func(key string) string { return child(runPath, key) }
	if d.has(path("sizes")) {
		for _, key := range sizeKeys[1:] {
			d.exclusive(runPath, "sizes", key)
		}
		if d.sound(path("sizes")) {
			run.Sizes = slices.Compact(slices.Sorted(slices.Values(run.Sizes)))
			run.StartSize, run.EndSize, run.StepFactor = run.Sizes[0], run.Sizes[len(run.Sizes)-1], 0
		}
		return
	}
	for _, key := range []string{"start_size", "end_size"} {
		if !d.has(path(key)) && d.sound(path(key), path("sizes")) {
			d.failf(path(key), "is required; add it, or list `sizes`")
		}
	}
	d.exclusive(runPath, "step_factor", "step_bytes")
	if run.StepBytes > 0 {
		run.StepFactor = 0
	}
	switch {
	case !d.soundInRun(sizeKeys...):
	case run.EndSize < run.StartSize:
		d.failf(path("end_size"), "%v is less than start_size, %v; raise it", run.EndSize, run.StartSize)
	case run.StepFactor == 1 && run.EndSize > run.StartSize:
		d.failf(path("step_factor"), "1 never reaches end_size; use 2 or more, or `step_bytes`")
	case run.StepBytes > 0 && (run.EndSize-run.StartSize)/run.StepBytes >= maxSizes:
		d.failf(path("step_bytes"), "gives more than %d sizes, which is the limit; raise it", maxSizes)
	}
}

func (d *document) soundInRun(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return !d.sound(child(runPath, key)) })
}

// checkMethod checks the keys that change how a case is measured.
func checkMethod(d *document, run *schemas.RunConfig) {
	const maxTimedSingly = 10_000
	if run.Backend == schemas.Host && run.GraphLaunches > 0 {
		d.failf(runPath+".graph_launches", "the host backend has no graphs; remove this, or use rccl or nccl")
	}
	if run.Backend == schemas.Host && run.Register.On() {
		d.failf(runPath+".register", "the host backend registers nothing; remove this, or use rccl or nccl")
	}
	if run.PerIteration && run.GraphLaunches > 0 {
		d.failf(runPath+".per_iteration", "cannot time single calls inside a graph; remove this or `graph_launches`")
	}
	if run.PerIteration && run.Iterations > maxTimedSingly {
		d.failf(runPath+".per_iteration", "takes at most %d iterations; lower them, or use more `cycles`", maxTimedSingly)
	}

	if run.SkipDataCheck && run.ExtraChecks > 0 {
		d.exclusive(runPath, "skip_data_check", "extra_checks")
	}
	if run.SkipDataCheck && run.CheckEveryCall {
		d.exclusive(runPath, "skip_data_check", "check_every_call")
	}
}

// checkGroups checks the sets of ranks that a collective runs on. A plain run of one rank
// is what its config says, but a split or --shrink must not leave a rank by itself unnoticed.
func checkGroups(d *document, run schemas.RunConfig, exclusion *schemas.Exclusion) {
	if !d.soundInRun("split", "num_ranks", "ranks_per_node") {
		return
	}
	groups := run.Split.Groups(run.NumRanks, run.RanksPerNode)
	other := slices.IndexFunc(groups, func(group []int) bool { return len(group) != len(groups[0]) })
	shrunk := exclusion != nil && exclusion.ShrunkFrom != nil
	const showsNothing = "which sends nothing and so shows nothing"
	switch {
	case other >= 0:
		d.failf(runPath+".split", "gives groups of %d and of %d ranks, which one limit cannot judge; choose a rule that divides num_ranks evenly",
			len(groups[0]), len(groups[other]))
	case len(groups[0]) > 1:
	case shrunk && run.Split != "":
		d.failf(runPath+".split", "on the nodes that are left, each group has one rank, %s; exclude fewer nodes, or add spares", showsNothing)
	case shrunk:
		d.failf(numRanksPath, "shrinks to one rank, %s; exclude fewer nodes, or add spares", showsNothing)
	case run.Split != "":
		d.failf(runPath+".split", "gives groups of one rank, %s; use more ranks, or another split", showsNothing)
	}
}

// groupSize is the count of ranks in a collective, or 0 if a mistake leaves it in doubt.
func (d *document) groupSize(run schemas.RunConfig) int {
	switch {
	case !d.soundInRun("num_ranks", "split"):
		return 0
	case run.Split == "":
		return run.NumRanks
	case !d.soundInRun("ranks_per_node"):
		return 0
	}
	return len(run.Split.Groups(run.NumRanks, run.RanksPerNode)[0])
}
