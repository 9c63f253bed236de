package schemas

import (
	"regexp"
	"slices"
	"strconv"
)

// Split divides the ranks into groups that run a collective side by side. It is
// "rail", "node", or a rule as in NCCL_TESTS_SPLIT, such as "mod 8": ranks for
// which the rule gives the same number form a group.
type Split string

// The named splits: ranks with the same place on their nodes, and ranks of the same node.
const (
	SplitRail Split = "rail"
	SplitNode Split = "node"
)

var splitRule = regexp.MustCompile(`^(mod|div|and|or|[%/&|]) ?(0x[0-9a-f]+|0b[01]+|0|[1-9][0-9]*)$`)

// Groups lists the ranks of each group, ordered by their first. Without a split
// all ranks are one group. It returns nil if the split is not valid.
func (s Split) Groups(numRanks, ranksPerNode int) [][]int {
	colour := s.colouring(ranksPerNode)
	if colour == nil {
		return nil
	}
	var groups [][]int
	index := map[int]int{}
	for rank := range numRanks {
		i, seen := index[colour(rank)]
		if !seen {
			i, groups = len(groups), append(groups, nil)
			index[colour(rank)] = i
		}
		groups[i] = append(groups[i], rank)
	}
	return groups
}

// GroupNodes lists the nodes of each group, given all nodes in the order of their ranks. A group
// that has ranks on every node gets no list, since that would single out none.
func (s Split) GroupNodes(nodes []string, ranksPerNode int) [][]string {
	// The count may come from a damaged file.
	const maxRanksPerNode = 1 << 12
	if ranksPerNode < 1 || ranksPerNode > maxRanksPerNode {
		return nil
	}
	groups := s.Groups(len(nodes)*ranksPerNode, ranksPerNode)
	lists := make([][]string, len(groups))
	for group, ranks := range groups {
		var own []string
		for _, rank := range ranks {
			own = append(own, nodes[rank/ranksPerNode])
		}
		own = slices.Compact(own)
		if len(own) < len(nodes) {
			lists[group] = own
		}
	}
	return lists
}

func (s Split) colouring(ranksPerNode int) func(rank int) int {
	operator, operand := "and", 0
	switch parts := splitRule.FindStringSubmatch(string(s)); {
	case s == SplitRail:
		operator, operand = "mod", ranksPerNode
	case s == SplitNode:
		operator, operand = "div", ranksPerNode
	case parts != nil:
		number, _ := strconv.ParseInt(parts[2], 0, 32) // saturates
		operator, operand = parts[1], int(number)
	case s != "":
		return nil
	}
	switch {
	case operator == "and" || operator == "&":
		return func(rank int) int { return rank & operand }
	case operator == "or" || operator == "|":
		return func(rank int) int { return rank | operand }
	case operand == 0:
		return nil
	case operator == "mod" || operator == "%":
		return func(rank int) int { return rank % operand }
	default:
		return func(rank int) int { return rank / operand }
	}
}
