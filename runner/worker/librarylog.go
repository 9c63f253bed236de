package worker

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"muster/runner/internal/wire"
)

// askForTransportLines turns on the library's start-up log, the only place where
// it tells which network it chose. quiet says that the user did not ask for that log.
func askForTransportLines(env wire.Variables) (quiet bool) {
	const level, subsystems, file = "NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_FILE"
	switch chosen := strings.ToUpper(env[subsystems]); {
	case env[file] != "":
	case !strings.EqualFold(env[level], "INFO") && !strings.EqualFold(env[level], "TRACE"):
		env[level], env[subsystems] = "INFO", "INIT"
		return true
	case chosen != "" && !strings.HasPrefix(chosen, "^"):
		env[subsystems] += ",INIT"
	}
	return false
}

// A libraryLog picks facts out of what one rank prints.
type libraryLog struct {
	quiet bool

	mutex    sync.Mutex
	networks []string
	signal   string
	// crashed says that the library has, and that only Go's own stacks follow.
	crashed bool
}

var (
	networkLine = regexp.MustCompile(`CCL INFO Using network (.*\S)`)
	// The Go runtime prints this when the library crashes, and then exits with status 2.
	signalLine = regexp.MustCompile(`^SIG[A-Z]+: [a-z -]+$`)
)

// take reports whether the line belongs in the node's log.
func (l *libraryLog) take(line string) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.crashed {
		return false
	}
	l.crashed = line == "signal arrived during cgo execution"
	if match := networkLine.FindStringSubmatch(line); match != nil && !slices.Contains(l.networks, match[1]) {
		l.networks = append(l.networks, match[1])
	}
	if l.signal == "" && signalLine.MatchString(line) {
		l.signal = line
	}
	return !l.crashed && (!l.quiet || !strings.Contains(line, "CCL INFO "))
}

func (l *libraryLog) transports() []string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.networks)
}

func (l *libraryLog) fatalSignal() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.signal
}
