package words

import "strings"

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

func madeOf(text, characters string) bool { return text != "" && strings.Trim(text, characters) == "" }

// ShellWord quotes a text if a shell would otherwise change it or split it.
func ShellWord(text string) string {
	if madeOf(text, alphanumeric+"_.:,/=-") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// ExcludeFlags gives the flags that leave nodes out, ready for a shell. A name
// that a list could not hold gets a flag of its own.
func ExcludeFlags(names []string) string {
	var plain, lists, flags []string
	for _, name := range names {
		if madeOf(name, alphanumeric+"_.:-") {
			plain = append(plain, name)
		} else {
			lists = append(lists, name)
		}
	}
	if len(plain) > 0 {
		lists = append([]string{strings.Join(Hosts(plain), ",")}, lists...)
	}
	for _, list := range lists {
		flags = append(flags, "--exclude "+ShellWord(list))
	}
	return OneLine(strings.Join(flags, " "))
}
