package words

import (
	"fmt"
	"strconv"
	"strings"
)

// Hosts folds names into patterns such as "gpu[01-04,07]", which expand to the same names in the same order.
func Hosts(names []string) (patterns []string) {
	for len(names) > 0 {
		stem, _ := numbered(names[0])
		var ranges []string
		taken := 0
		for taken < len(names) {
			own, first := numbered(names[taken])
			if own != stem || first == "" {
				break
			}
			last := first
			for taken++; taken < len(names) && names[taken] == stem+successor(last, len(first)); taken++ {
				last = successor(last, len(first))
			}
			if last != first {
				first += "-" + last
			}
			ranges = append(ranges, first)
		}
		if taken < 2 {
			patterns, names = append(patterns, names[0]), names[1:]
		} else {
			patterns, names = append(patterns, stem+"["+strings.Join(ranges, ",")+"]"), names[taken:]
		}
	}
	return patterns
}

// numbered cuts off the digits that end a name, as many as a range may have.
func numbered(name string) (stem, digits string) {
	const most = 8
	cut := max(len(strings.TrimRight(name, "0123456789")), len(name)-most)
	return name[:cut], name[cut:]
}

func successor(digits string, width int) string {
	number, _ := strconv.Atoi(digits)
	return fmt.Sprintf("%0*d", width, number+1)
}
