package words

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

const (
	decimalDigits = "0123456789"
	// maxDigits is as many as a range may have.
	maxDigits = 8
)

// Nodes words a set of nodes for a reader, as in "gpu[01-04,07], spare". It sorts them, and leaves none out.
func Nodes(names []string) string {
	sorted := slices.Compact(slices.SortedFunc(slices.Values(names), CompareNodes))
	return strings.Join(Hosts(sorted), ", ")
}

// CompareNodes orders the names of nodes, and puts n9 before n10, wherever the number stands in the names.
func CompareNodes(a, b string) int {
	for a != "" && b != "" {
		pieceA := firstPiece(a)
		pieceB := firstPiece(b)
		order := cmp.Compare(pieceA, pieceB)
		if isDigit(rune(a[0])) && isDigit(rune(b[0])) {
			order = cmp.Or(cmp.Compare(len(pieceA), len(pieceB)), order)
		}
		if order != 0 {
			return order
		}
		a = a[len(pieceA):]
		b = b[len(pieceB):]
	}
	return cmp.Compare(a, b)
}

// firstPiece gives the number that starts a name, or else the text before its first number.
func firstPiece(name string) string {
	end := strings.IndexFunc(name, func(r rune) bool { return isDigit(r) != isDigit(rune(name[0])) })
	if end < 0 {
		return name
	}
	return name[:end]
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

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

// firstPattern folds the first names that differ only in one number, and says how many those are.
func firstPattern(names []string) (pattern string, count int) {
	if len(names) < 2 {
		return names[0], 1
	}
	stem, suffix := aroundNumber(names[0], names[1])
	number := func(name string) string {
		rest, hasStem := strings.CutPrefix(name, stem)
		digits, hasSuffix := strings.CutSuffix(rest, suffix)
		if !hasStem || !hasSuffix || len(digits) > maxDigits || strings.Trim(digits, decimalDigits) != "" {
			return ""
		}
		return digits
	}
	var ranges []string
	for count < len(names) && number(names[count]) != "" {
		first := number(names[count])
		last := first
		count++
		for count < len(names) && number(names[count]) == successor(last, len(first)) {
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
	return stem + "[" + strings.Join(ranges, ",") + "]" + suffix, count
}

// aroundNumber gives the text of a before and after the number in which it first differs from b.
func aroundNumber(a, b string) (stem, suffix string) {
	same := 0
	for same < len(a) && same < len(b) && a[same] == b[same] {
		same++
	}
	end := len(a) - len(strings.TrimLeft(a[same:], decimalDigits))
	start := max(len(strings.TrimRight(a[:end], decimalDigits)), end-maxDigits)
	return a[:start], a[end:]
}

func successor(digits string, width int) string {
	number, _ := strconv.Atoi(digits)
	return fmt.Sprintf("%0*d", width, number+1)
}
