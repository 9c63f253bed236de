package words

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

// Nodes words a set of nodes for a reader, as in "gpu[01-04,07], spare". It sorts them, and leaves none out.
func Nodes(names []string) string {
	sorted := slices.Compact(slices.SortedFunc(slices.Values(names), compareNames))
	return strings.Join(Hosts(sorted), ", ")
}

// compareNames puts n9 before n10.
func compareNames(a, b string) int {
	stemA, digitsA := splitNumber(a)
	stemB, digitsB := splitNumber(b)
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(digitsA), len(digitsB)), cmp.Compare(digitsA, digitsB))
}

// Group names a group of a split, as in "n2", "rail 1" or "group 2 (n[5-6])".
// nodes is what [schemas.Split.GroupNodes] gives for it.
func Group(split schemas.Split, number int, nodes []string) string {
	switch {
	case split == schemas.SplitRail:
		return fmt.Sprint("rail ", number)
	case len(nodes) == 0:
		return fmt.Sprint("group ", number)
	case split == schemas.SplitNode:
		return Nodes(nodes)
	default:
		return fmt.Sprintf("group %d (%s)", number, Nodes(nodes))
	}
}

// Hosts folds names into patterns such as "gpu[01-04,07]", which expand to the same names in the same order.
func Hosts(names []string) (patterns []string) {
	for len(names) > 0 {
		pattern, count := firstPattern(names)
		patterns = append(patterns, pattern)
		names = names[count:]
	}
	return patterns
}

// firstPattern folds the first names that have one stem, and says how many those are.
func firstPattern(names []string) (pattern string, count int) {
	stem, _ := splitNumber(names[0])
	var ranges []string
	for count < len(names) {
		ownStem, first := splitNumber(names[count])
		if ownStem != stem || first == "" {
			break
		}
		last := first
		count++
		for count < len(names) && names[count] == stem+successor(last, len(first)) {
			last = successor(last, len(first))
			count++
		}
		if last != first {
			first += "-" + last
		}
		ranges = append(ranges, first)
	}
	if count < 2 {
		return names[0], 1
	}
	return stem + "[" + strings.Join(ranges, ",") + "]", count
}

// splitNumber cuts off the digits that end a name, as many as a range may have.
func splitNumber(name string) (stem, digits string) {
	const maxDigits = 8
	cut := max(len(strings.TrimRight(name, "0123456789")), len(name)-maxDigits)
	return name[:cut], name[cut:]
}

func successor(digits string, width int) string {
	number, _ := strconv.Atoi(digits)
	return fmt.Sprintf("%0*d", width, number+1)
}
