package worker

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"muster/runner/internal/stage/transport/suite"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// askForTransportLines turns on the library's start-up log, the only place where
// it tells which network it chose. quiet says that the user did not ask for that log.
func askForTransportLines(env wire.Variables, connections bool) (quiet bool) {
	const level, subsystems, file = "NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_FILE"
	wanted := "INIT"
	if connections {
		wanted = "INIT,NET,ENV"
	}
	switch chosen := strings.ToUpper(env[subsystems]); {
	case env[file] != "":
	case !strings.EqualFold(env[level], "INFO") && !strings.EqualFold(env[level], "TRACE"):
		env[level], env[subsystems] = "INFO", wanted
		return true
	case chosen != "" && !strings.HasPrefix(chosen, "^"):
		env[subsystems] += "," + wanted
	case chosen == "" && wanted != "INIT":
		env[subsystems] = "BOOTSTRAP," + wanted // on top of the default
	}
	return false
}

// A libraryLog picks facts out of what one rank prints.
type libraryLog struct {
	quiet bool
	// following says that the transport suite wants to know of connections.
	following bool

	mutex    sync.Mutex
	networks []string
	signal   string
	// crashed says that the library has, and that only Go's own stacks follow.
	crashed bool
	wiring  suite.Log
	// schedulerRead is how far IB-CAST's scheduler log has been read.
	schedulerRead int64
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
	if l.following {
		l.wiring.Take(line)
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

// connections returns what the log has told so far, and the shares that the scheduler has logged since the last call.
func (l *libraryLog) connections(rank, peer int) (suite.ConnectionInfo, []schemas.QueuePairShare) {
	l.mutex.Lock()
	sightings := l.wiring.ConnectionInfo(rank, peer)
	l.mutex.Unlock()
	file, err := os.Open(sightings.SchedulerLog)
	if err != nil {
		return sightings, nil
	}
	defer file.Close()
	const mostRead = 4 << 20
	end, _ := file.Seek(0, io.SeekEnd)
	start := max(l.schedulerRead, end-mostRead)
	text, _ := io.ReadAll(io.NewSectionReader(file, start, end-start)) // the shares are evidence, and no check
	l.schedulerRead = end
	return sightings, suite.Shares(rank, string(text))
}

func (l *libraryLog) fatalSignal() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.signal
}
