package netplugin

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// callbacks returns the logger and the profiler that init is given.
var callbacks = sync.OnceValues(func() (logger, profiler uintptr) {
	return purego.NewCallback(logLine), purego.NewCallback(func() int32 { return 0 })
})

// logLine prints a plugin's line as the library would, so that the worker reads both alike.
// C calls it as a variadic function. On Linux such arguments lie where fixed ones
// would, and those that were not passed are only stale words of the stack.
func logLine(level int32, _ uint64, _ uintptr, _ int32, format uint64,
	a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p uint64, r, s, t, u, v, w, x, y float64,
) {
	const warningLevel, traceLevel = 2, 5
	if level == traceLevel {
		return
	}
	formatText, _ := cString(format)
	words := []uint64{a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}
	text := sprintf(formatText, words, []float64{r, s, t, u, v, w, x, y}, func(address uint64) string {
		argument, readable := cString(address)
		if !readable {
			logged.addBadFormat(formatText)
		}
		return argument
	})
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", " ")
	label := "INFO"
	if level == warningLevel {
		label = "WARN"
		logged.addWarning(unix.Gettid(), text)
	}
	fmt.Printf("plugin:%d NCCL %s %s\n", unix.Gettid(), label, text)
}

// A warning is one that the plugin has logged.
type warning struct {
	thread int
	text   string
}

// A logRecord is what is kept of the log. The logger has no argument for a context, so the process has one record.
type logRecord struct {
	mutex sync.Mutex
	// count is that of all warnings so far, and latest has the last of them, each at its number modulo the length.
	count  atomic.Uint64
	latest [64]warning
	// badFormat is the first format whose %s was given no string.
	badFormat string
}

var logged logRecord

func (r *logRecord) addWarning(thread int, text string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.latest[r.count.Load()%uint64(len(r.latest))] = warning{thread, text}
	r.count.Add(1)
}

// warningsSince returns a thread's first distinct warnings since the count had a value. The first is usually the cause.
func (r *logRecord) warningsSince(count uint64, thread int) []string {
	const maxWarnings = 3
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var texts []string
	end := r.count.Load()
	kept := uint64(len(r.latest))
	for number := end - min(end-count, kept); number < end && len(texts) < maxWarnings; number++ {
		w := r.latest[number%kept]
		if w.thread == thread && !slices.Contains(texts, w.text) {
			texts = append(texts, w.text)
		}
	}
	return texts
}

func (r *logRecord) addBadFormat(format string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.badFormat == "" {
		r.badFormat = format
	}
}

// flaws lists what the plugin has logged that the library's own logger would crash on.
func (r *logRecord) flaws() []string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.badFormat == "" {
		return nil
	}
	return []string{fmt.Sprintf("the plugin logs %q with a bad pointer for %%s, which can crash the library", r.badFormat)}
}
