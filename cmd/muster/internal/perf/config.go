package perf

import (
	"cmp"
	"path/filepath"
	"strconv"
	"time"

	"muster/config"
	"muster/schemas"
)

// configName stands for the file in the mistakes that config.Load finds.
const configName = "the flags"

// maxRanks bounds the work that is done for a count of ranks. More are refused on loading.
const maxRanks = 1 << 16

// Load returns the config that the flags stand for, as text and loaded for the nodes of the sources.
func (f *Flags) Load(sources config.Sources) (text string, setup *config.Setup, err error) {
	sources.ConfigFile = configName
	nodes, err := countNodes(sources)
	if err != nil {
		return "", nil, inTermsOfFlags(err)
	}
	if f.envScriptLocal != "" { // The printed config may be saved anywhere.
		f.envScriptLocal, err = filepath.Abs(f.envScriptLocal)
		if err != nil {
			return "", nil, err
		}
	}
	sources.ConfigText = config.MarshalChanges(f.config(nodes))
	setup, err = config.Load(sources)
	if err != nil {
		return "", nil, inTermsOfFlags(err)
	}
	if setup.Exclusion != nil { // Every node that is left runs, so none stands in for another.
		setup.Exclusion.Spares = nil
	}
	return sources.ConfigText, setup, nil
}

// countNodes loads the sources with the smallest config, since the number of ranks depends on the nodes.
func countNodes(sources config.Sources) (int, error) {
	smallest := config.Defaults()
	smallest.Run.NumRanks = 1
	smallest.Run.RanksPerNode = 1
	smallest.Run.Collectives = []schemas.CollectiveName{schemas.CollectiveName(schemas.AllReduce)}
	smallest.Run.Sizes = []schemas.Size{1 << 20}
	smallest.Validation.Profile = schemas.ProfileNone
	smallest.Artifacts.OutputDir = "."
	sources.ConfigText = config.MarshalChanges(smallest)
	setup, err := config.Load(sources)
	if err != nil || setup.Cluster == nil {
		return 1, err
	}
	return len(setup.Cluster.Nodes), nil
}

func (f *Flags) config(nodes int) schemas.Config {
	c := config.Defaults()
	f.setCalls(&c.Run)
	f.setSizes(&c.Run)
	c.Run.Backend = schemas.Backend(f.backend)
	c.Run.EnvScript = schemas.Path(f.envScript)
	c.Run.EnvScriptLocal = schemas.Path(f.envScriptLocal)
	c.Run.NumRanks = f.gpus * nodes
	c.Run.RanksPerNode = f.gpus
	c.Run.Split = f.splitFor(c.Run.NumRanks)
	if dimensions := f.dimensions(c.Run.NumRanks / groupCount(c.Run)); len(dimensions) > 0 {
		c.Matrix = schemas.Matrix{Kind: schemas.Cartesian, Dimensions: dimensions}
	}
	c.Validation.Profile = schemas.ProfileSmoke
	for _, name := range f.ignoredChecks {
		c.Checks.Ignore = append(c.Checks.Ignore, schemas.HealthCheck(name))
	}
	c.Artifacts.OutputDir = schemas.Path(f.OutputDir)
	return c
}

func (f *Flags) setSizes(run *schemas.RunConfig) {
	run.EmptyMessage = f.minBytes == 0
	run.StartSize = schemas.Size(cmp.Or(f.minBytes, f.stepBytes))
	run.EndSize = schemas.Size(f.maxBytes)
	if f.stepFactor > 1 {
		run.StepFactor = f.stepFactor
	} else {
		run.StepBytes = schemas.Size(f.stepBytes)
	}
}

func (f *Flags) setCalls(run *schemas.RunConfig) {
	run.Collectives = []schemas.CollectiveName{schemas.CollectiveName(f.collective)}
	if f.datatype != all {
		run.DataType = schemas.DataType(f.datatype)
	}
	if f.op != all && f.collective.Reduces() {
		run.Op = schemas.Op(f.op)
	}
	if f.rootRank != allRoots && f.collective.Rooted() {
		run.Root = f.rootRank
	}
	run.Warmups = f.warmups
	run.Iterations = f.iterations
	if f.Endless() {
		run.Duration = schemas.Duration(1000 * time.Hour)
	} else {
		run.Cycles = f.cycles
	}
	run.SkipDataCheck = f.checks == 0
	run.ExtraChecks = max(0, f.checks-1)
	run.GraphLaunches = f.graphLaunches
	if average := schemas.Average(run.Average.Choices()[f.average]); average != schemas.AverageMean {
		run.Average = average
	}
	if register := schemas.Registration(run.Register.Choices()[f.register]); register.On() {
		run.Register = register
	}
	if f.timeoutSeconds != 0 {
		run.Timeouts.Progress = schemas.Duration(time.Duration(f.timeoutSeconds) * time.Second)
	}
	run.Timeouts.Connect = cmp.Or(schemas.Duration(f.connectTimeout), run.Timeouts.Connect)
	run.Timeouts.Init = cmp.Or(schemas.Duration(f.initTimeout), run.Timeouts.Init)
	run.Timeouts.Heartbeat = cmp.Or(schemas.Duration(f.heartbeatTimeout), run.Timeouts.Heartbeat)
}

// dimensions spells out each "all", and has the variables. A matrix goes through them in the order of rccl-tests.
func (f *Flags) dimensions(ranks int) schemas.Dimensions {
	dimensions := schemas.Dimensions{}
	if f.datatype == all {
		dimensions["datatype"] = schemas.Float.Choices()
	}
	if f.op == all && f.collective.Reduces() {
		dimensions["op"] = []string{string(schemas.Sum), string(schemas.Prod), string(schemas.Max), string(schemas.Min), string(schemas.Avg)}
	}
	if f.rootRank == allRoots && f.collective.Rooted() {
		for root := range max(1, min(ranks, maxRanks)) {
			dimensions["root"] = append(dimensions["root"], strconv.Itoa(root))
		}
	}
	for name, value := range f.env {
		dimensions[schemas.Dimension("env."+name)] = []string{value}
	}
	return dimensions
}
