package words

import (
	"regexp"
	"slices"
	"strings"
)

var plainName = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)

// ExcludeFlags gives the flags that leave nodes out, ready for a shell. A name
// that a list could not hold gets a flag of its own.
func ExcludeFlags(names []string) string {
	lists := slices.DeleteFunc(slices.Clone(names), plainName.MatchString)
	if plain := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !plainName.MatchString(name) }); len(plain) > 0 {
		lists = slices.Insert(lists, 0, strings.Join(Hosts(plain), ","))
	}
	for i, list := range lists {
		if !plainName.MatchString(strings.ReplaceAll(list, ",", "")) {
			list = "'" + strings.ReplaceAll(list, "'", `'\''`) + "'"
		}
		lists[i] = "--exclude " + list
	}
	return OneLine(strings.Join(lists, " "))
}
