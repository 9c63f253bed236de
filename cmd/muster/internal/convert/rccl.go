package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// cvsCollectives are those that CVS runs if a file lists none.
var cvsCollectives = []schemas.Collective{
	schemas.AllReduce, schemas.AllGather, schemas.Scatter, schemas.Gather, schemas.ReduceScatter,
	schemas.SendRecv, schemas.AllToAll, schemas.AllToAllV, schemas.Broadcast,
}

// rcclKeys are the keys under "rccl". CVS groups them in three sections today. Its earlier
// releases have most of the same keys directly under "rccl", so all three are then the top.
type rcclKeys struct {
	top, mpi, test, cvs *section
	grouped             bool
}

// A sweep is what all the stages from one RCCL config have in common.
type sweep struct {
	// run has the keys that say how each case is measured.
	run   mapping
	sizes []schemas.Size
	// nodes and ranks are 0 if a placeholder hides them. eachNode marks CVS's single-node test.
	nodes, ranks int
	eachNode     bool
	collectives  []schemas.Collective
	dataTypes    []schemas.DataType
	// dataTypeNames are as the file spells them, since the keys of its limits repeat them.
	dataTypeNames []string
}

func (r *reader) rcclStages(top *section) (stages []stage) {
	keys := rcclKeys{top: top, mpi: top, test: top, cvs: top}
	switch {
	case top.has("run") || top.has("stages"):
		r.failf(top.field, "this config has muster's layout already, and needs no conversion; check it with `muster validate`")
		return nil
	case top.has("mpi_params") || top.has("rccl_test_params") || top.has("cvs_params"):
		keys.grouped = true
		keys.mpi = r.section(top.take("mpi_params"))
		keys.test = r.section(top.take("rccl_test_params"))
		keys.cvs = r.section(top.take("cvs_params"))
	case !top.has("rccl_collective") && !top.has("regression"):
		r.failf(top.field, "has none of `mpi_params`, `rccl_test_params` and `rccl_collective`, so it is not a config of CVS's RCCL tests")
		return nil
	default:
		r.noteVariables(top)
	}

	s := r.sweep(keys)
	limits := r.limits(keys, s)
	if pairs, found := r.pairStage(keys.cvs.take("pairwise_min_bw"), s); found {
		stages = append(stages, pairs)
	}
	stages = append(stages, perfStage(s, limits))
	if regression, found := r.regressionStage(keys, s, limits); found {
		stages = append(stages, regression)
	}
	r.noteLimits(limits, s)
	return stages
}

// sweep reads the settings of the measurements. Its defaults are CVS's.
func (r *reader) sweep(keys rcclKeys) sweep {
	var s sweep
	script := r.textToFillIn(keys.top.take("env_source_script"))
	if !slices.Contains([]string{"", "none", "/dev/null"}, strings.ToLower(script)) {
		s.run.set("env_script", text(script))
	}
	r.readRanks(keys, &s)
	r.readSizes(keys.test, &s)
	r.readCalls(keys.test, &s)
	s.collectives = r.collectives(keys.test.take("rccl_collective"), cvsCollectives)

	types := r.items(keys.test.take("data_types"))
	if !keys.grouped {
		types = append(types, r.items(keys.top.take("data_type_list"))...)
	}
	for _, item := range types {
		s.dataTypes = append(s.dataTypes, value(r, item, schemas.Float))
		s.dataTypeNames = append(s.dataTypeNames, item.node.Value)
	}
	s.dataTypes = distinct(s.dataTypes)
	if len(s.dataTypes) == 0 {
		s.dataTypes = []schemas.DataType{schemas.Float}
		s.dataTypeNames = []string{string(schemas.Float)}
	}
	return s
}

func (r *reader) readRanks(keys rcclKeys, s *sweep) {
	nodes := keys.mpi.take("no_of_nodes")
	local := keys.mpi.take("no_of_local_ranks")
	s.eachNode = !keys.grouped && !nodes.given() && !keys.top.has("no_of_global_ranks")
	if nodes.holdsPlaceholder() {
		r.textToFillIn(nodes)
	} else {
		s.nodes = r.count(nodes, 2, 1)
	}
	if local.holdsPlaceholder() {
		s.run.set("ranks_per_node", text(r.textToFillIn(local)))
		return
	}
	perNode := r.count(local, 8, 1)
	s.run.set("ranks_per_node", plain(perNode))
	s.ranks = s.nodes * perNode
	if keys.grouped || s.nodes == 0 {
		return
	}

	// CVS's earlier releases start no_of_global_ranks, and never read the two keys that repeat it.
	s.ranks = r.count(keys.top.take("no_of_global_ranks"), s.ranks, 1)
	if s.ranks != s.nodes*perNode {
		r.note(notCarried, nodes, "no_of_global_ranks gives another number of nodes, and CVS goes by that.")
	}
	if repeated := keys.top.take("ranks_per_node"); r.count(repeated, perNode, 1) != perNode {
		r.note(notCarried, repeated, "no_of_local_ranks gives another number, and CVS goes by that.")
	}
}

func (r *reader) readSizes(test *section, s *sweep) {
	step := test.take("step_function")
	end := test.take("end_msg_size")
	run := schemas.RunConfig{
		StartSize:  value(r, test.take("start_msg_size"), schemas.Size(1<<10)),
		EndSize:    value(r, end, schemas.Size(16<<30)),
		StepFactor: r.count(step, 2, 1),
	}
	s.run.set("start_size", plain(sizeText(run.StartSize)))
	s.run.set("end_size", plain(sizeText(run.EndSize)))
	if run.StepFactor > 1 {
		s.run.set("step_factor", plain(run.StepFactor))
	} else {
		// With a factor of 1, rccl-tests adds 1 MiB to each size.
		run.StepFactor = 0
		run.StepBytes = 1 << 20
		s.run.set("step_bytes", plain(sizeText(run.StepBytes)))
	}
	if run.EndSize < run.StartSize {
		r.failf(cmp.Or(end, test.field), "the last size, %v, is less than the first, %v; correct one of them", run.EndSize, run.StartSize)
		run.EndSize = run.StartSize
	}
	const maxSteps = 4096
	if run.StepBytes > 0 && (run.EndSize-run.StartSize)/run.StepBytes >= maxSteps {
		r.failf(step, "1 adds 1 MiB to each size, which gives more than %d sizes; use 2 or more", maxSteps)
		run.EndSize = run.StartSize
	}
	s.sizes = run.Method().RequestedSizes()
}

func (r *reader) readCalls(test *section, s *sweep) {
	s.run.set("warmups", plain(r.count(test.take("warmup_iterations"), 10, 0)))
	s.run.set("iterations", plain(r.count(test.take("no_of_iterations"), 20, 1)))

	cyclesKey := test.take("no_of_cycles")
	cycles := r.count(cyclesKey, 1, 1)
	s.run.set("cycles", plain(cycles))
	if cycles > 1 {
		r.note(differs, cyclesKey, "CVS judges the mean of the cycles, and muster judges the worst one.")
	}

	switch checks := r.count(test.take("check_iteration_count"), 1, 0); {
	case checks == 0:
		s.run.set("skip_data_check", plain("true"))
	case checks > 1:
		s.run.set("extra_checks", plain(checks-1))
	}

	if threads := test.take("threads_per_gpu"); r.count(threads, 1, 1) > 1 {
		r.note(notCarried, threads, "In muster each rank has one thread and one GPU. Set run.ranks_per_node to the GPUs of a node.")
	}

	timeout := test.take("rccl_timeout")
	if seconds := r.count(timeout, 0, 0); seconds > 0 {
		s.run.set("timeouts", mapping{{"progress", plain(fmt.Sprint(seconds, "s"))}}.flowNode())
	} else {
		r.note(notCarried, timeout, "muster never waits without a limit, so run.timeouts.progress keeps its default.")
	}
}

func (r *reader) collectives(f field, fallback []schemas.Collective) (collectives []schemas.Collective) {
	for _, item := range r.items(f) {
		collectives = append(collectives, value(r, item, schemas.CollectiveName(schemas.AllReduce)).Collective())
	}
	if len(collectives) == 0 {
		return fallback
	}
	return distinct(collectives)
}

// stage starts a stage that runs collectives on the nodes that the file asks for.
func (s sweep) stage(name string, collectives []schemas.Collective) stage {
	started := stage{name: name, kind: schemas.KindCollective, scope: schemas.ScopeCluster, run: slices.Clone(s.run)}
	var ranks *yaml.Node
	switch {
	case s.eachNode:
		started.scope = schemas.ScopeNode
		ranks = plain("all")
	case s.ranks == 0:
		ranks = text("<changeme>: nodes times ranks_per_node, or all")
	default:
		ranks = plain(s.ranks)
	}
	started.run.set("num_ranks", ranks)
	started.run.set("collectives", flowList(collectives))
	return started
}

// perfStage is CVS's suite rccl_perf.
func perfStage(s sweep, limits *limitTable) stage {
	perf := s.stage("perf", s.collectives)
	if s.eachNode {
		perf.name = "each-node"
	}
	if len(s.dataTypes) == 1 {
		perf.run.set("datatype", plain(s.dataTypes[0]))
	} else {
		perf.sections.set("matrix", cartesian(mapping{{"datatype", flowList(s.dataTypes)}}, nil))
	}
	perf.sections.set("validation", limits.validation(forPerf, s.collectives, s.sizes))
	return perf
}

// pairStage is CVS's suite rccl_pairwise. That covers every node of the cluster, and holds
// the first data type's all_reduce to the limit in place, at the largest size and without slack.
func (r *reader) pairStage(f field, s sweep) (pairs stage, found bool) {
	if !f.given() {
		return stage{}, false
	}
	least := value(r, f, 0.0)
	if s.nodes == 1 {
		r.note(notCarried, f, "The file is for one node, and a pair needs two.")
		return stage{}, false
	}
	pairs = stage{name: "pairs", kind: schemas.KindCollective, scope: schemas.ScopePair, run: slices.Clone(s.run)}
	pairs.run.set("num_ranks", plain("all"))
	pairs.run.set("collectives", flowList([]schemas.Collective{schemas.AllReduce}))
	pairs.run.set("datatype", plain(s.dataTypes[0]))

	const method = "The stage `pairs` tests all pairs of neighbours at once. CVS pairs each node with the first, and then adds one node at a time."
	if least <= 0 {
		pairs.sections.set("validation", smoke())
		r.note(differs, f, method)
		return pairs, true
	}
	largest := s.sizes[len(s.sizes)-1]
	thresholds := mapping{{string(schemas.AllReduce), busBandwidths([]limit{{size: largest, least: least}})}}
	pairs.sections.set("validation", gated(schemas.ProfileThresholds, "0%", thresholds))
	r.note(differs, f, method+" muster holds each pair to this limit, and CVS holds the growing group to it. "+
		"To hold the whole cluster to it too, add a copy of the stage without `scope`.")
	return pairs, true
}

// variableKeys are the keys with which CVS's earlier releases set variables for every test.
var variableKeys = map[string]string{
	"ib_hca_list": "NCCL_IB_HCA", "gid_index": "NCCL_IB_GID_INDEX", "debug_level": "NCCL_DEBUG",
	"nccl_socket_ifname": "NCCL_SOCKET_IFNAME", "nccl_cumem_enable": "NCCL_CUMEM_ENABLE", "nccl_net_plugin": "NCCL_NET_PLUGIN",
	"nccl_ib_timeout": "NCCL_IB_TIMEOUT", "nccl_ib_sl": "NCCL_IB_SL", "nccl_ib_tc": "NCCL_IB_TC",
	"nccl_ib_split_data_on_qps": "NCCL_IB_SPLIT_DATA_ON_QPS",
}

// noteVariables asks for the site's variables in the env script, where the preflight and the audit see them too.
func (r *reader) noteVariables(top *section) {
	var fields []field
	var settings []string
	for _, f := range top.fields {
		name, found := variableKeys[f.key]
		if !found {
			continue
		}
		if setting := r.text(top.take(f.key)); setting != "" {
			fields = append(fields, f)
			settings = append(settings, name+"="+setting)
		} else {
			r.note(notCarried, f, emptyKey)
		}
	}
	for _, f := range fields {
		r.note(toDo, f, "muster takes these variables from the env script, so export them there: %s", strings.Join(settings, " "))
	}
}

const emptyKey = "It is empty."
