package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

// A Watch follows the kernel log and the RDMA counters. It keeps a position in
// the log itself, so no clock is involved and no line is seen twice.
type Watch struct {
	root     fs.FS
	nics     []schemas.NIC
	counters map[Counter]uint64
	log      int
	logErr   error
	ignore   []*regexp.Regexp
}

// NewWatch starts from now. The patterns to ignore must be valid.
func NewWatch(root fs.FS, nics []schemas.NIC, logPath string, ignore []string) *Watch {
	w := &Watch{root: root, nics: nics, counters: readCounters(root, nics)}
	for _, pattern := range ignore {
		w.ignore = append(w.ignore, regexp.MustCompile(pattern))
	}
	// Not an os.File, whose Read would wait for the next line.
	if w.log, w.logErr = unix.Open(logPath, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); w.logErr == nil {
		_, w.logErr = unix.Seek(w.log, 0, io.SeekEnd)
	}
	if w.logErr != nil {
		w.logErr = fmt.Errorf("cannot read %s: %w; sysctl kernel.dmesg_restrict=0 lets any user read it", logPath, w.logErr)
	}
	return w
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
	const mostRecords = 200_000
	record := make([]byte, 8192)
	for range mostRecords {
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
	const mostKept = 20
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
	if len(*list) < mostKept {
		*list = append(*list, line)
	}
}
