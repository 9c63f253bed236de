package worker

import (
	"cmp"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/stage/transport/suite"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A logPlan says what muster has the library log, beyond what the user asked for.
type logPlan struct {
	// startup is the subsystems that a rank logs until its first timed call, or "".
	startup string
	// quiet says that the user did not ask for INFO lines, so they stay out of the node's log.
	quiet bool
}

// planLog sets the variables that hold while calls are timed. The library tells which
// network it chose only at level INFO, which a rank therefore has on while it starts.
// The transport suite times nothing, and has it on throughout to see every connection.
func planLog(env wire.Variables, connections bool) logPlan {
	const level, subsystems, file = "NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_FILE"
	if env[file] != "" {
		return logPlan{}
	}
	verbose := strings.EqualFold(env[level], "INFO") || strings.EqualFold(env[level], "TRACE")
	chosen := strings.ToUpper(env[subsystems])
	switch {
	case !verbose && connections:
		env[level] = "INFO"
		env[subsystems] = "INIT,NET,ENV"
		return logPlan{quiet: true}
	case !verbose:
		// At this level a healthy call writes nothing.
		env[level] = "WARN"
		env[subsystems] = "INIT,NET"
		return logPlan{startup: env[subsystems], quiet: true}
	case strings.HasPrefix(chosen, "^"):
	case connections:
		env[subsystems] = cmp.Or(chosen, "BOOTSTRAP") + ",INIT,NET,ENV"
	case chosen != "" && !strings.Contains(chosen, "INIT") && !slices.Contains(strings.Split(chosen, ","), "ALL"):
		return logPlan{startup: chosen + ",INIT,NET"}
	}
	return logPlan{}
}

// A libraryLog picks facts out of what one rank prints.
type libraryLog struct {
	quiet bool
	// following says that the transport suite wants to know of connections.
	following bool

	mutex  sync.Mutex
	logged backend.LibraryFacts
	signal string
	// crashed says that the library has crashed, so that only Go's own stacks follow.
	crashed bool
	wiring  suite.Log
	// schedulerRead is how far IB-CAST's scheduler log has been read.
	schedulerRead int64
}

// The Go runtime prints this when the library crashes, and then exits with status 2.
var signalLine = regexp.MustCompile(`^SIG[A-Z]+: [a-z -]+$`)

// take reports whether the line belongs in the node's log.
func (l *libraryLog) take(line string) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.crashed {
		return false
	}
	l.crashed = line == "signal arrived during cgo execution"
	if l.following {
		l.wiring.Take(line)
	}
	if l.signal == "" && signalLine.MatchString(line) {
		l.signal = line
	}
	if _, warning, found := strings.Cut(line, "CCL WARN "); found {
		l.logged.Merge(backend.LibraryFacts{Warnings: []string{shorten(warning)}})
	}
	_, info, isInfo := strings.Cut(line, "CCL INFO ")
	if !isInfo {
		return !l.crashed
	}
	facts, told := factsOf(info)
	if told {
		l.logged.Merge(facts)
	}
	// The line about a NIC is the evidence for a note, so it is kept.
	return !l.quiet || facts.GPUDirect == backend.GPUDirectOff && strings.Contains(info, "for HCA")
}

// shorten cuts a long warning between words, so that it never leaves part of a secret that redaction would miss.
func shorten(warning string) string {
	const maxBytes = 300
	if len(warning) > maxBytes {
		warning = warning[:strings.LastIndex(warning[:maxBytes], " ")+1] + "..."
	}
	return strings.TrimSpace(warning)
}

// factsOf reads the text of an INFO line.
func factsOf(info string) (facts backend.LibraryFacts, told bool) {
	if network, found := strings.CutPrefix(info, "Using network "); found {
		return backend.LibraryFacts{Networks: []string{strings.TrimSpace(network)}}, true
	}
	if strings.Contains(info, "NET/Socket") {
		return facts, false // Sockets never have GPUDirect.
	}
	// "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'" says that a NIC cannot reach GPU memory.
	if _, hca, found := strings.Cut(info, "GPU Direct RDMA Disabled for HCA "); found {
		_, name, _ := strings.Cut(hca, "'")
		name, _, _ = strings.Cut(name, "'")
		return backend.LibraryFacts{GPUDirect: backend.GPUDirectOff, NoGPUDirect: []string{cmp.Or(name, hca)}}, true
	}
	// A connection's line says whether it is used. Sends do not count, since on some machines they rightly do without.
	_, path, found := strings.Cut(info, "[receive] via NET/")
	switch {
	case !found:
		return facts, false
	case strings.Contains(path, "/GDRDMA"):
		return backend.LibraryFacts{GPUDirect: backend.GPUDirectOn}, true
	default:
		return backend.LibraryFacts{GPUDirect: backend.GPUDirectOff}, true
	}
}

// facts returns what the library has logged so far.
func (l *libraryLog) facts() (facts backend.LibraryFacts) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	facts.Merge(l.logged)
	return facts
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
	const maxRead = 4 << 20
	end, _ := file.Seek(0, io.SeekEnd)
	start := max(l.schedulerRead, end-maxRead)
	text, _ := io.ReadAll(io.NewSectionReader(file, start, end-start)) // the shares are evidence, and no check
	l.schedulerRead = end
	return sightings, suite.Shares(rank, string(text))
}

func (l *libraryLog) fatalSignal() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.signal
}
