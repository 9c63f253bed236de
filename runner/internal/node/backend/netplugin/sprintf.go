package netplugin

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
)

// maxStringBytes is where a plugin's string is cut.
const maxStringBytes = 4096

// cString reads a string at an address that a plugin gave. The kernel does the reading, so that a bad address is no
// fault: a signal could not be caught reliably, since plugins install handlers of their own.
func cString(address uint64) (text string, readable bool) {
	if address == 0 {
		return "(null)", true // The C library prints this too.
	}
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return "(unreadable)", true
	}
	defer memory.Close()
	buffer := make([]byte, maxStringBytes)
	n, _ := memory.ReadAt(buffer, int64(address)) // A string may end just before its mapping does.
	if n == 0 {
		return fmt.Sprintf("(bad pointer %#x)", address), false
	}
	content, _, _ := bytes.Cut(buffer[:n], []byte{0})
	return string(content), true
}

// A conversion has flags, a width, a precision, a length and a letter.
var conversion = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`%([-+ #0]*)(\d{0,3})(\.\d{0,3})?(hh?|ll?|[jzt])?(.?)`)
})

// sprintf does what C's does. From the first conversion that it does not know, or
// has no argument for, it leaves the format as it is: it could no longer tell a pointer.
func sprintf(format string, words []uint64, floats []float64, text func(address uint64) string) string {
	lost := false
	return conversion().ReplaceAllStringFunc(format, func(whole string) string {
		parts := conversion().FindStringSubmatch(whole)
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
