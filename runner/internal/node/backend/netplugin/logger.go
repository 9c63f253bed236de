package netplugin

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unsafe"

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
func logLine(level int32, _ uint64, _ *byte, _ int32, format *byte,
	a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p uint64, r, s, t, u, v, w, x, y float64,
) {
	const warning, trace = 2, 5
	label := "INFO"
	switch level {
	case trace:
		return
	case warning:
		label = "WARN"
	}
	text := sprintf(unix.BytePtrToString(format), []uint64{a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}, []float64{r, s, t, u, v, w, x, y}, cString)
	fmt.Printf("plugin:%d NCCL %s %s\n", unix.Gettid(), label, strings.ReplaceAll(strings.TrimSpace(text), "\n", " "))
}

func cString(address uint64) string { return unix.BytePtrToString(*(**byte)(unsafe.Pointer(&address))) }

// A conversion has flags, a width, a precision, a length and a letter.
var conversion = regexp.MustCompile(`%([-+ #0]*)(\d{0,3})(\.\d{0,3})?(hh?|ll?|[jzt])?(.?)`)

// sprintf does what C's does. From the first conversion that it does not know, or
// has no argument for, it leaves the format as it is: it could no longer tell a pointer.
func sprintf(format string, words []uint64, floats []float64, text func(address uint64) string) string {
	lost := false
	return conversion.ReplaceAllStringFunc(format, func(whole string) string {
		parts := conversion.FindStringSubmatch(whole)
		verb, length, letter := "%"+parts[1]+parts[2]+parts[3], parts[4], parts[5]
		is := func(letters string) bool { return !lost && letter != "" && strings.Contains(letters, letter) }
		switch {
		case is("%"):
			return "%"
		case is("eEfgG") && len(floats) > 0:
			value := floats[0]
			floats = floats[1:]
			return fmt.Sprintf(verb+letter, value)
		case !is("diuxXocps") || len(words) == 0 || is("s") && length+parts[3] != "":
			lost = true
			return whole
		}
		word := words[0]
		words = words[1:]
		narrow := length == "" || length[0] == 'h'
		switch {
		case is("s"):
			return fmt.Sprintf(verb+"s", text(word))
		case is("p"):
			return fmt.Sprintf("%#x", word)
		case is("di") && narrow:
			return fmt.Sprintf(verb+"d", int32(word))
		case is("di"):
			return fmt.Sprintf(verb+"d", int64(word))
		case narrow:
			word = uint64(uint32(word))
		}
		return fmt.Sprintf(verb+strings.ReplaceAll(letter, "u", "d"), word)
	})
}
