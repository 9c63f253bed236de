package importer

import (
	"regexp"
	"strings"
)

var (
	// decoration is a terminal's colour, or Open MPI's tag, which also lands in the middle of lines.
	decoration = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]|\[[^\[\]\s]*\]<std(?:out|err)>:`)
	// label is how pdsh, srun and mpirun say whose line it is.
	label = regexp.MustCompile(`^\s*([\w.-]+:\s|\[\d+\]\s|\[[^\[\]\s]*\]<stdout>:)`)
	// debugMessage is a line of NCCL_DEBUG, from after its host's name.
	debugMessage = regexp.MustCompile(`:\d+:\d+ \[-?\d+\] (?:\S+ )*?NCCL (?:INFO|WARN|TRACE|CALL)`)
	debugTime    = regexp.MustCompile(`\[[0-9][0-9:. TZ+-]*\] $`)
	// cellBeforeHost is a row's cell with a name stuck to it.
	cellBeforeHost = regexp.MustCompile(`^(N/A|-?[0-9]+(?:\.[0-9]+)?(?:e[+-][0-9]+)?)[A-Za-z]`)
)

func withoutDecoration(line string) string {
	if line = strings.TrimRight(line, "\r\n"); !strings.ContainsAny(line, "\x1b<") {
		return line
	}
	return decoration.ReplaceAllString(line, "")
}

// withoutDebug cuts the library's message off a line. A row is printed in pieces,
// so a message may follow one of its cells without even a space.
func withoutDebug(line string, hosts map[string]bool) string {
	const longestHost = 255
	if !strings.Contains(line, " NCCL ") {
		return line
	}
	found := debugMessage.FindStringIndex(line)
	if found == nil {
		return line
	}
	line = line[:found[0]]
	start := strings.LastIndexAny(line, " \t") + 1
	if stamp := debugTime.FindStringIndex(line[:start]); stamp != nil {
		return line[:stamp[0]]
	}
	for i := max(start, len(line)-longestHost); i < len(line); i++ {
		if hosts[line[i:]] {
			return line[:i]
		}
	}
	if cell := cellBeforeHost.FindStringSubmatch(line[start:]); cell != nil {
		return line[:start] + cell[1]
	}
	return line[:start]
}
