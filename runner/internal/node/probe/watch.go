package probe

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/rdma"
	"muster/schemas"
)

// Health is what has happened on a node since the last look.
type Health struct {
	// These are lines of the kernel log, by what they mean. Each list has at most 20.
	Errors, Warnings, Ignored []string `json:",omitempty"`
	// LinksDown are the lines that tell of a network link going down. Whether that is an error depends on the link.
	LinksDown []LinkDown `json:",omitempty"`
	// LogProblem says why some or all of the log could not be read.
	LogProblem string `json:",omitempty"`

	// CountersRead is how many error counters were compared, on all ports together.
	CountersRead int
	// Ports has the ports of which there is something to tell, by name.
	Ports map[string]PortEvents `json:",omitempty"`
	// Elapsed is the time in which the counters grew.
	Elapsed time.Duration

	// GPUs is filled in by the worker, whose child process reads them.
	GPUs GPUHealth

	// OtherRuns are the other musters that are using the node now.
	OtherRuns []RunName `json:",omitempty"`
}

// A LinkDown is a line of the kernel log, and the interface or RDMA device that it names.
type LinkDown struct{ Line, Name string }

// A Watch follows the kernel log and the RDMA ports for the life of a worker.
// It keeps a position in the log itself, so no clock is involved, and each line is seen exactly once.
type Watch struct {
	root     fs.FS
	nics     []schemas.NIC
	counts   map[string]Counts
	lastLook time.Time

	log    int
	logErr error
	// unfinished is the start of a line whose end the last read did not bring.
	unfinished string
	ignore     []*regexp.Regexp
}

// NewWatch starts at the present end of the log. The caller must close it.
func NewWatch(root fs.FS, logPath string) *Watch {
	w := &Watch{root: root, counts: map[string]Counts{}, lastLook: time.Now()}
	w.log, w.logErr = openAtEnd(logPath)
	switch {
	case errors.Is(w.logErr, fs.ErrPermission):
		w.logErr = fmt.Errorf("cannot read %s: %w; sysctl kernel.dmesg_restrict=0 lets any user read it", logPath, w.logErr)
	case w.logErr != nil:
		w.logErr = fmt.Errorf("cannot read %s: %w", logPath, w.logErr)
	}
	return w
}

// openAtEnd returns a bare descriptor, since the Read of an os.File would wait for the next line.
func openAtEnd(path string) (int, error) {
	log, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	_, err = unix.Seek(log, 0, io.SeekEnd)
	if err != nil {
		unix.Close(log)
	}
	return log, err
}

// Configure sets the ports to follow and the kernel-log lines to ignore, whose
// patterns must be valid. What has happened since the last look is still reported by the next.
func (w *Watch) Configure(nics []schemas.NIC, ignore []string) {
	w.nics = nics
	for _, nic := range nics {
		if w.counts[rdma.Name(nic)] == nil {
			w.counts[rdma.Name(nic)] = ReadCounts(w.root, nic)
		}
	}
	w.ignore = nil
	for _, pattern := range ignore {
		w.ignore = append(w.ignore, regexp.MustCompile(pattern))
	}
}

// Close releases the log.
func (w *Watch) Close() error {
	if w.logErr == nil {
		w.logErr = fs.ErrClosed
		return unix.Close(w.log)
	}
	return nil
}

// Since reports what is new, and moves on.
func (w *Watch) Since() Health {
	now := time.Now()
	health := Health{Ports: map[string]PortEvents{}, Elapsed: now.Sub(w.lastLook)}
	w.lastLook = now
	w.readLog(&health)
	for _, nic := range w.nics {
		w.readPort(nic, &health)
	}
	return health
}

func (w *Watch) readPort(nic schemas.NIC, health *Health) {
	name := rdma.Name(nic)
	before := w.counts[name]
	w.counts[name] = ReadCounts(w.root, nic)
	health.CountersRead += len(before)
	events := CompareCounts(before, w.counts[name])

	state, rate := readLink(w.root, portDir(nic))
	if state != nic.State || rate != nic.RateGbps {
		events.Link = &Link{state, rate}
	}
	if !events.quiet() {
		health.Ports[name] = events
	}
}

func (w *Watch) readLog(health *Health) {
	if w.logErr != nil {
		health.LogProblem = w.logErr.Error()
		return
	}
	const maxRecords, maxRecordBytes = 200_000, 8192
	buffer := make([]byte, maxRecordBytes)
	for range maxRecords {
		n, err := unix.Read(w.log, buffer)
		switch {
		case n == 0 || errors.Is(err, unix.EAGAIN):
			return
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EPIPE):
			health.LogProblem = "the kernel overwrote lines before they were read"
		case err != nil:
			health.LogProblem = "reading the kernel log: " + err.Error()
			return
		default:
			lines := strings.Split(w.unfinished+string(buffer[:n]), "\n")
			last := lines[len(lines)-1]
			w.unfinished = last[:min(len(last), maxRecordBytes)]
			for _, line := range lines[:len(lines)-1] {
				w.takeRecord(line, health)
			}
		}
	}
	health.LogProblem = "the kernel logs faster than it can be read"
}

// takeRecord reads "priority,sequence,time,flags;text". Indented lines of details may follow a record.
func (w *Watch) takeRecord(record string, health *Health) {
	head, text, found := strings.Cut(record, ";")
	if !found || strings.HasPrefix(record, " ") {
		return
	}
	field, _, _ := strings.Cut(head, ",")
	priority, _ := strconv.Atoi(field)
	const levels = 8 // The rest of the priority is the facility.
	line := strings.TrimSpace(text)
	severity, link := classify(line, priority%levels)
	switch {
	case severity == harmless:
	case slices.ContainsFunc(w.ignore, func(pattern *regexp.Regexp) bool { return pattern.MatchString(line) }):
		health.Ignored = keep(health.Ignored, line)
	case severity == warning:
		health.Warnings = keep(health.Warnings, line)
	case severity == linkDown:
		health.LinksDown = keep(health.LinksDown, LinkDown{line, link})
	default:
		health.Errors = keep(health.Errors, line)
	}
}

// keep adds an item to a list, unless the list has it or is full.
func keep[T comparable](list []T, item T) []T {
	const maxKept = 20
	if len(list) == maxKept || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
