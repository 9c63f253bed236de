package fleet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/runner/internal/wire"
	"muster/schemas"
	"muster/schemas/words"
)

type nodeFault struct {
	node *Node
	wire.Fault
	// order is the fault's place among all that have reached the runner.
	order uint64
}

// decisive reports whether nothing on another node can have caused the fault.
func (f nodeFault) decisive() bool {
	return f.node.LaunchError != nil || f.Kind != schemas.FailureError && !f.Secondary
}

// evidence is what is known after a failure.
type evidence struct {
	nodes []*Node
	// steps has the ranks of each of the nodes.
	steps  [][]wire.Step
	faults []nodeFault
	phase  schemas.Phase
	// onRanks says that the failed request was work on ranks.
	onRanks bool
	// stall says which deadline has passed. It is the explanation if there is no fault.
	stall string
}

const undetermined = "; muster could not tell which node failed first, so see each rank's last step"

// blame names a node only on evidence that a failure on another node could not have produced.
func (e evidence) blame() *schemas.Failure {
	failure := e.fromFaults()
	if failure == nil {
		failure = e.fromSteps()
	}
	failure.LastSteps = e.lastSteps()

	const maxTails = 16
	failure.LogTails = map[string][]string{}
	for _, n := range e.nodes {
		blamed := failure.Node != nil && *failure.Node == n.Name
		if tail := n.logTail(); len(tail) > 0 && (blamed || len(failure.LogTails) < maxTails) {
			failure.LogTails[n.Name] = tail
		}
	}
	return failure
}

func (e evidence) fromFaults() *schemas.Failure {
	if len(e.faults) == 0 {
		return nil
	}
	where := func(keep func(nodeFault) bool) []nodeFault {
		return slices.DeleteFunc(slices.Clone(e.faults), func(f nodeFault) bool { return !keep(f) })
	}
	suspects := where(nodeFault.decisive)
	certain := len(suspects) > 0
	if !certain {
		// The library does not always tell a peer's fault from its own, so errors count only if one node has them.
		suspects = where(func(f nodeFault) bool { return !f.Secondary })
		certain = len(suspects) > 0 && len(nodeNames(suspects)) == 1
	}
	if len(suspects) == 0 {
		suspects = e.faults
	}

	first, names := suspects[0], nodeNames(suspects)
	failure := &schemas.Failure{Kind: first.Kind, Phase: first.Phase, RequestedSize: first.Size, Message: first.Message}
	switch {
	case len(names) > 1 && len(where(func(f nodeFault) bool { return f.Kind == schemas.FailureNodeLost })) == len(e.nodes):
		failure.Message = "every node fell silent, so look at the runner's own network: " + first.Message
	case !certain && len(e.nodes) > 1:
		failure.Message = fmt.Sprintf("%s (first from rank %d on %s; %d of %d nodes report errors)%s",
			first.Message, first.Rank, first.node.Name, len(nodeNames(e.faults)), len(e.nodes), undetermined)
	default:
		failure.Node = &first.node.Name
		if first.Rank != wire.NoRank {
			failure.Rank = &first.Rank
		}
		if len(names) > 1 {
			failure.Message += fmt.Sprintf("; %s failed after it, first %s", words.Count(len(names)-1, "more node"), names[1])
		}
	}
	// The last report of a lost node may be a beat old, so the ranks that wait for it know better where it was.
	waiter, _ := e.sortSteps()
	if first.node.loss() != nil && waiter != nil && e.onRanks {
		failure.Phase, failure.RequestedSize = waiter.Phase, waiter.Size
	}
	return failure
}

func nodeNames(faults []nodeFault) (names []string) {
	seen := map[*Node]bool{}
	for _, f := range faults {
		if !seen[f.node] {
			seen[f.node] = true
			names = append(names, f.node.Name)
		}
	}
	return names
}

type nodeStep struct {
	node *Node
	wire.Step
}

// sortSteps returns the waiting rank that has got least far, if any, and the ranks that wait for nobody.
func (e evidence) sortSteps() (waiter *nodeStep, busy []nodeStep) {
	for i, steps := range e.steps {
		for _, step := range steps {
			s := nodeStep{e.nodes[i], step}
			switch {
			case !step.Waiting:
				busy = append(busy, s)
			case waiter == nil || step.Compare(waiter.Position) < 0:
				waiter = &s
			}
		}
	}
	return waiter, busy
}

// fromSteps explains a stall. If the only ranks that are not waiting for others
// are on one node, that node holds everyone up.
func (e evidence) fromSteps() *schemas.Failure {
	failure := &schemas.Failure{Kind: schemas.FailureStall, Phase: e.phase, Message: e.stall}
	waiter, busy := e.sortSteps()
	oneNode := len(busy) > 0 && busy[0].node == busy[len(busy)-1].node
	switch {
	case oneNode:
		failure.Node = &busy[0].node.Name
		failure.Phase, failure.RequestedSize = busy[0].Phase, busy[0].Size
		if len(busy) == 1 {
			failure.Rank = &busy[0].Rank
		}
		failure.Message += "; stuck inside the library or on the GPU, without waiting for any other rank"
	case len(busy) > 0 || waiter != nil:
		if len(busy) > 0 {
			waiter = &busy[0]
		}
		failure.Phase, failure.RequestedSize = waiter.Phase, waiter.Size
		failure.Message += undetermined
	}
	if len(e.nodes) == 1 {
		failure.Node = &e.nodes[0].Name
	}
	return failure
}

func (e evidence) lastSteps() []schemas.LastStep {
	var order []string
	ranks := map[string][]int{}
	for _, steps := range e.steps {
		for _, step := range steps {
			text := step.String()
			if ranks[text] == nil {
				order = append(order, text)
			}
			ranks[text] = append(ranks[text], step.Rank)
		}
	}
	var list []schemas.LastStep
	for _, text := range order {
		list = append(list, schemas.LastStep{Ranks: spans(ranks[text]), Step: text})
	}
	return list
}

// spans writes ascending numbers as "0-6,8".
func spans(numbers []int) string {
	var parts []string
	for start := 0; start < len(numbers); {
		end := start
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		part := strconv.Itoa(numbers[start])
		if end > start {
			part += "-" + strconv.Itoa(numbers[end])
		}
		parts = append(parts, part)
		start = end + 1
	}
	return strings.Join(parts, ",")
}
