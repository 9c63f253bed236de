package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"muster/schemas"
)

// planningVariables make ranks plan a collective differently if they differ, and the ranks then wait for each other for ever.
var planningVariables = []schemas.Variable{
	"NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_NTHREADS", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS",
	"NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_NCHANNELS_PER_NET_PEER", "NCCL_P2P_NET_CHUNKSIZE", "NCCL_CROSS_NIC",
	"NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_TUNER_PLUGIN", "NCCL_IB_DISABLE", "NCCL_IB_QPS_PER_CONNECTION",
	"NCCL_IB_SPLIT_DATA_ON_QPS", "NCCL_PXN_DISABLE", "NCCL_COLLNET_ENABLE", "NCCL_NVLS_ENABLE", "NCCL_RUNTIME_CONNECT",
	"RCCL_MSCCL_ENABLE", "RCCL_MSCCLPP_ENABLE",
}

// classVariables put the traffic into the class that the switches keep lossless.
var classVariables = []schemas.Variable{"NCCL_IB_TC", "NCCL_IB_FIFO_TC", "NCCL_IB_SL"}

// trafficClass is the number that the library uses for one of the classVariables, so that 0x60 agrees with 96.
func trafficClass(n Node, name schemas.Variable) string {
	number := n.settings(nil).Number(name, -1)
	if number == -1 && name == "NCCL_IB_FIFO_TC" {
		// Control messages then take the class of the data.
		return "not set"
	}
	return strconv.Itoa(max(0, number))
}

func quotedSetting(n Node, name schemas.Variable) string {
	value, set := n.setting(name)
	if !set {
		return "not set"
	}
	return fmt.Sprintf("%q", value)
}

func variables(in input, f *Findings) string {
	nodes := in.started(f)
	names := map[schemas.Variable]bool{}
	for _, n := range nodes {
		for name := range n.Info.Vars {
			names[name] = true
		}
		for name := range n.Ranks[0].Software.LibraryConf {
			names[name] = true
		}
	}
	mustAgree := slices.Concat(planningVariables, classVariables, in.Config.Checks.MustAgree)
	evidence := "the variables that must agree are the same on all nodes"
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if _, overridden := in.caseEnv[name]; overridden {
			continue
		}
		read := quotedSetting
		if slices.Contains(classVariables, name) {
			read = trafficClass
		}
		c := comparison{string(name), string(name), slices.Contains(mustAgree, name), func(n Node) string { return read(n, name) }}
		for _, group := range byScript(nodes, name) {
			oddOnesOut(f, group, c)
		}
		if c.mustAgree && slices.ContainsFunc(nodes, func(n Node) bool { return c.value(n) != c.value(nodes[0]) }) {
			evidence = "the variables that must agree are the same on all nodes, except where the cluster file gives a node its own"
		}
	}
	return evidence
}
