package config

import (
	"cmp"

	"muster/schemas"
)

// A loader turns a config's document into a setup.
type loader struct {
	sources    Sources
	names      placeholders
	clusterDoc *document
	limits     *limitUses
}

// load fills in the setup, and returns the documents of the other inputs that it has read.
func (l loader) load(d *document, setup *Setup) []*document {
	name := cmp.Or(l.sources.Kind, schemas.KindCollective)
	kind := kinds[name]
	l.limits = newLimitUses()
	defer l.reportUnusedLimits(d, setup)
	// A kind with keys of its own has no place for them at the top level, so it is always recorded as a stage.
	if entriesOf(entriesOf(d.root).value("rccl")).value("stages") != nil || len(kind.keys) > 0 {
		d.partial = true
		setup.Config = l.decode(d, nil)
		return l.loadStages(d, setup)
	}
	setup.Config = l.decode(d, kind.waived())
	return l.check(d, setup, implicitEntry(name))
}

// decode reads a config over the defaults. It does not ask for the required keys at the waived paths.
func (l loader) decode(d *document, waived []string) schemas.Config {
	d.waived = waived
	if l.sources.OutputDir != "" {
		d.waived = append(d.waived, "rccl.artifacts", "rccl.artifacts.output_dir")
	}
	file := struct {
		RCCL schemas.Config `json:"rccl" config:"required"`
	}{defaults()}
	d.decode(&file, l.names)
	d.checkBounds("rccl", file.RCCL)
	respellDataTypes(&file.RCCL.Matrix)
	for i := range file.RCCL.Stages {
		respellDataTypes(&file.RCCL.Stages[i].Matrix)
	}
	file.RCCL.Artifacts.OutputDir = cmp.Or(schemas.Path(l.sources.OutputDir), file.RCCL.Artifacts.OutputDir)
	return file.RCCL
}

// check applies the rules to a config that is one stage.
func (l loader) check(d *document, setup *Setup, entry schemas.StageConfig) []*document {
	fillAllNodes(d, setup, l.sources)
	exclusion := *cmp.Or(l.sources.Exclusion, &Exclusion{})
	if setup.allNodes && len(exclusion.Lists) > 0 {
		exclusion.Shrink = true
	}
	others := []*document{excludeNodes(d, setup, exclusion)}
	checkRun(d, setup)
	checkSettings(d, setup)
	checkNodeCount(d, setup, l.sources, l.clusterDoc)
	ranks := unitRanks(d, setup, entry)
	growTimeouts(d, &setup.Config.Run.Timeouts, ranks[len(ranks)-1])
	if kinds[entry.Kind].timesCollectives || d.has(runPath+".collectives") {
		others = append(others, l.checkCases(d, setup, entry, ranks))
	} else {
		omitCases(d, setup)
	}
	checkDiagnose(d, setup, entry)
	checkTransport(d, setup)
	checkAB(d, setup)
	return others
}

// checkCases expands the cases, and holds them and their limits to units of each number of ranks.
// It returns the document of the thresholds file, if there is one.
func (l loader) checkCases(d *document, setup *Setup, entry schemas.StageConfig, unitRanks []int) *document {
	checkSizes(d, &setup.Config.Run)
	var unit Setup
	for _, ranks := range unitRanks {
		unit = *setup
		run := &unit.Config.Run
		run.NumRanks = ranks
		checkMethod(d, run)
		checkGroups(d, *run, setup.Exclusion)
		d.checkRoot(runPath+".root", run.Root, d.groupSize(*run))
		unit.Cases = expandCases(d, &unit.Config, setup.Config.Run.NumRanks)
	}
	setup.Cases = unit.Cases
	return l.checkThresholds(d, setup, entry, unitRanks)
}

// omitCases serves a kind that times no collective. Its cases carry only the variables of the matrix.
func omitCases(d *document, setup *Setup) {
	config := &setup.Config
	run := config.Run
	config.Run = schemas.RunConfig{
		Backend: run.Backend, EnvScript: run.EnvScript, EnvScriptLocal: run.EnvScriptLocal,
		NumRanks: run.NumRanks, RanksPerNode: run.RanksPerNode, Timeouts: run.Timeouts, TLS: run.TLS,
		Collectives: []schemas.CollectiveName{},
	}
	config.Validation.Profile = cmp.Or(config.Validation.Profile, schemas.ProfileSmoke)

	anyCollective := *config
	anyCollective.Run.Collectives = []schemas.CollectiveName{schemas.CollectiveName(schemas.SendRecv)}
	for _, p := range expandMatrix(d, &anyCollective) {
		setup.Cases = append(setup.Cases, schemas.Case{Resolved: schemas.Resolved{Env: p.env}})
	}
}
