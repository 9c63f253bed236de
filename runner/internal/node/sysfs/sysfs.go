// Package sysfs reads the small text files of /sys and /proc. A file that
// cannot be read is as good as absent, since containers and drivers hide many.
package sysfs

import (
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// maxFileBytes is the most that is read of a file. /proc/cpuinfo is the largest, with 1.6 KB a processor.
const maxFileBytes = 8 << 20

// A Dir is a directory below a node's root.
type Dir struct {
	Root fs.FS
	Path string
}

// Root returns the root directory itself.
func Root(root fs.FS) Dir { return Dir{root, "."} }

// PCIDevices returns the directory that has a link to each PCI device.
func PCIDevices(root fs.FS) Dir { return Dir{root, "sys/bus/pci/devices"} }

// Sub returns a directory below this one.
func (d Dir) Sub(name string) Dir { return Dir{d.Root, path.Join(d.Path, name)} }

// Name is the last element of the directory's path.
func (d Dir) Name() string { return path.Base(d.Path) }

// Glob returns the entries that match a pattern, in the order of their names.
func (d Dir) Glob(pattern string) []Dir {
	matches, _ := fs.Glob(d.Root, path.Join(d.Path, pattern))
	dirs := make([]Dir, len(matches))
	for i, match := range matches {
		dirs[i] = Dir{d.Root, match}
	}
	return dirs
}

// Has reports whether a file exists.
func (d Dir) Has(name string) bool {
	_, err := fs.Stat(d.Root, path.Join(d.Path, name))
	return err == nil
}

// Bytes returns a file's content.
func (d Dir) Bytes(name string) ([]byte, error) {
	file, err := d.Root.Open(path.Join(d.Path, name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileBytes))
}

// Text returns a file's content without the space around it, or "".
func (d Dir) Text(name string) string {
	content, _ := d.Bytes(name)
	return Clean(content)
}

// Clean turns what firmware has stored into text. Such strings are often padded with spaces or NUL bytes.
func Clean(content []byte) string {
	return strings.ToValidUTF8(strings.Trim(string(content), " \t\r\n\x00"), "?")
}

// Number returns the decimal number in a file, or nil.
func (d Dir) Number(name string) *uint64 { return ParseNumber(d.Text(name)) }

// ParseNumber returns nil for a text that is not a whole number of at least 0.
func ParseNumber(text string) *uint64 {
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return nil
	}
	return &number
}

// Link returns the target of a symbolic link, or "".
func (d Dir) Link(name string) string {
	target, _ := fs.ReadLink(d.Root, path.Join(d.Path, name))
	return target
}

// Field finds the first line of the form "name: value", "name=value" or "name value", and returns its value.
func Field(text, name string) string {
	const separators = ":= \t"
	for line := range strings.Lines(text) {
		rest, found := strings.CutPrefix(line, name)
		if found && rest != "" && strings.ContainsRune(separators, rune(rest[0])) {
			return strings.TrimSpace(strings.TrimLeft(rest, separators))
		}
	}
	return ""
}

// Add adds a number to a sum. The sum stays nil as long as every number is.
func Add(sum, number *uint64) *uint64 {
	switch {
	case number == nil:
		return sum
	case sum == nil:
		return new(*number)
	default:
		return new(*sum + *number)
	}
}
