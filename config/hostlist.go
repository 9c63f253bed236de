package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

var errTooManyNodes = fmt.Errorf("gives more than %d nodes, which is the limit; check the ranges", maxNodes)

// expandHosts expands a list such as "gpu[01-04,07],r[1-2]n[1-8]" to at most limit hosts.
func expandHosts(list string, limit int) ([]string, error) {
	patterns := splitOutsideBrackets(list, isListSeparator)
	if len(patterns) == 0 {
		return nil, fmt.Errorf("%q names no host; give one", list)
	}
	var hosts []string
	for _, pattern := range patterns {
		expanded, err := expandPattern(pattern, limit-len(hosts))
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, expanded...)
	}
	return hosts, nil
}

func isListSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// splitOutsideBrackets splits a list at its separators, and leaves the ranges in it whole.
func splitOutsideBrackets(list string, isSeparator func(rune) bool) []string {
	inBrackets := false
	return strings.FieldsFunc(list, func(r rune) bool {
		inBrackets = r == '[' || inBrackets && r != ']'
		return !inBrackets && isSeparator(r)
	})
}

func expandPattern(pattern string, limit int) ([]string, error) {
	const longest = 4096
	if len(pattern) > longest {
		return nil, fmt.Errorf("has a host of more than %d characters; split it into several", longest)
	}
	hosts := []string{""}
	for rest := pattern; rest != ""; {
		literal, bracket, opened := strings.Cut(rest, "[")
		ranges, after, closed := strings.Cut(bracket, "]")
		if opened != closed || strings.Contains(literal, "]") {
			return nil, fmt.Errorf("%q has an unmatched bracket; write a range as gpu[01-16]", pattern)
		}
		numbers := []string{""}
		if opened {
			var err error
			if numbers, err = expandRanges(ranges, limit); err != nil {
				return nil, err
			}
		}
		if len(hosts)*len(numbers) > limit {
			return nil, errTooManyNodes
		}
		longer := make([]string, 0, len(hosts)*len(numbers))
		for _, host := range hosts {
			for _, number := range numbers {
				longer = append(longer, host+literal+number)
			}
		}
		hosts, rest = longer, after
	}
	return hosts, nil
}

var numberRange = regexp.MustCompile(`^ *([0-9]{1,9})(?:-([0-9]{1,9}))? *$`)

// expandRanges pads each number to the width of its range's first.
func expandRanges(ranges string, limit int) ([]string, error) {
	var numbers []string
	for text := range strings.SplitSeq(ranges, ",") {
		parts := numberRange.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("%q is not a range; write numbers, as in gpu[01-16,20]", text)
		}
		first, _ := strconv.Atoi(parts[1])
		last := first
		if parts[2] != "" {
			last, _ = strconv.Atoi(parts[2])
		}
		if last < first {
			return nil, fmt.Errorf("the range %s runs backwards; put the lower number first", text)
		}
		if len(numbers)+last-first >= limit {
			return nil, errTooManyNodes
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(parts[1]), n))
		}
	}
	return numbers, nil
}
