package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

// Health is what has happened on a node since the last look.
type Health struct {
	// Kernel-log lines, by what they mean.
	Errors, Warnings, Ignored []string `json:",omitempty"`
	// LogProblem says why some or all of the log could not be read.
	LogProblem string `json:",omitempty"`

	CountersRead int
	Increases    []Increase `json:",omitempty"`
}

// A Watch follows the kernel log and the RDMA counters for the life of a worker.
// It keeps a position in the log itself, so no clock is involved, and each line is seen exactly once.
type Watch struct {
	root     fs.FS
	nics     []schemas.NIC
	counters map[Counter]uint64
	log      int
	logErr   error
	ignore   []*regexp.Regexp
}

// NewWatch starts at the present end of the log. The caller must close it.
func NewWatch(root fs.FS, logPath string) *Watch {
	w := &Watch{root: root}
	w.log, w.logErr = openAtEnd(logPath)
	if w.logErr != nil {
		w.logErr = fmt.Errorf("cannot read %s: %w; sysctl kernel.dmesg_restrict=0 lets any user read it", logPath, w.logErr)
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
	counters := readCounters(w.root, nics)
	maps.Copy(counters, w.counters)
	w.counters = counters
	w.nics = nics
	w.ignore = nil
	for _, pattern := range ignore {
		w.ignore = append(w.ignore, regexp.MustCompile(pattern))
	}
}

// Close releases the log.
func (w *Watch) Close() error {
	if w.logErr != nil {
		return nil
	}
	w.logErr = fs.ErrClosed
	return unix.Close(w.log)
}

// Since reports what is new, and moves on.
func (w *Watch) Since() Health {
	var health Health
	w.readLog(&health)

	now := readCounters(w.root, w.nics)
	for counter, value := range now {
		if before, ok := w.counters[counter]; ok {
			health.CountersRead++
			if value > before {
				health.Increases = append(health.Increases, Increase{counter, value - before})
			}
		}
	}
	slices.SortFunc(health.Increases, func(a, b Increase) int {
		return cmp.Or(strings.Compare(a.Device, b.Device), a.Port-b.Port, strings.Compare(a.Name, b.Name))
	})
	w.counters = now
	return health
}

func (w *Watch) readLog(health *Health) {
	if w.logErr != nil {
		health.LogProblem = w.logErr.Error()
		return
	}
	const maxRecords = 200_000
	record := make([]byte, 8192)
	for range maxRecords {
		n, err := unix.Read(w.log, record)
		switch {
		case n == 0 || errors.Is(err, unix.EAGAIN):
			return
		case errors.Is(err, unix.EPIPE):
			health.LogProblem = "the kernel overwrote lines before they were read"
		case err != nil && !errors.Is(err, unix.EINTR):
			health.LogProblem = "reading the kernel log: " + err.Error()
			return
		}
		// A record is "priority,sequence,time,flags;text", then indented details.
		for line := range strings.Lines(string(record[:max(n, 0)])) {
			if _, text, ok := strings.Cut(line, ";"); ok && line[0] != ' ' {
				w.classify(strings.TrimSpace(text), health)
			}
		}
	}
	health.LogProblem = "the kernel logs faster than it can be read"
}

func (w *Watch) classify(line string, health *Health) {
	const maxKept = 20
	var list *[]string
	switch severityOf(line) {
	case harmless:
		return
	case warning:
		list = &health.Warnings
	case failure:
		list = &health.Errors
	}
	if slices.ContainsFunc(w.ignore, func(pattern *regexp.Regexp) bool { return pattern.MatchString(line) }) {
		list = &health.Ignored
	}
	if len(*list) < maxKept {
		*list = append(*list, line)
	}
}
