package importer

import (
	"bufio"
	"bytes"
	"io"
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

// newLineScanner takes any line end. It cuts up a line that is longer than any of a test's.
func newLineScanner(text io.Reader) *bufio.Scanner {
	const longestLine = 32 << 10
	scanner := bufio.NewScanner(text)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		end := bytes.IndexAny(data, "\r\n")
		if end < 0 {
			end = len(data)
		}
		// A terminal may have added carriage returns before the line feed.
		rest := bytes.TrimLeft(data[end:], "\r")
		switch {
		case len(data) == 0, len(rest) == 0 && !atEOF && len(data) < longestLine:
			return 0, nil, nil
		case bytes.HasPrefix(rest, []byte("\n")):
			return len(data) - len(rest) + 1, data[:end], nil
		}
		return min(end+1, len(data)), data[:end], nil
	})
	return scanner
}

func labelOf(line string) string {
	own := strings.TrimSpace(label.FindString(line))
	if own == "nThreads:" { // This starts a line of rccl-tests that has lost its #.
		return ""
	}
	return own
}

func withoutDecoration(line string) string {
	// A table that has been through a ticket or a web page is aligned with no-break spaces.
	line = strings.ReplaceAll(line, "\u00a0", " ")
	if !strings.ContainsAny(line, "\x1b<") {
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
