package dl

import (
	"cmp"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"muster/schemas"
)

// A Search says where a vendor's library may be installed.
type Search struct {
	// Soname is the file's name, such as libnccl.so.2.
	Soname string
	// ExactVariable is the environment variable that names the very file to load.
	ExactVariable string
	// HomeVariables name directories that have a lib directory in them, and Prefixes are globs for more of those.
	HomeVariables, Prefixes []string
}

// ErrNotFound marks a search that found no file, as opposed to a file that does not load.
var ErrNotFound = errors.New("not found")

// Open loads the first file that it finds. If that does not load, it does not try
// another, because that would test a library which the site did not choose.
func (s Search) Open() (*Library, error) {
	if file := os.Getenv(s.ExactVariable); file != "" {
		if _, err := os.Stat(file); err != nil && strings.Contains(file, "/") {
			return nil, fmt.Errorf("%s, which $%s names, was %w: %w", file, s.ExactVariable, ErrNotFound, err)
		}
		return Open(file, Lazy)
	}
	if preloaded, err := Open(s.Soname, Lazy|NoLoad); err == nil {
		return preloaded, nil
	}
	if file := FirstFile(s.chosenDirectories(), s.Soname); file != "" {
		return Open(file, Lazy)
	}
	library, loaderErr := Open(s.Soname, Lazy)
	if loaderErr == nil {
		return library, nil
	}
	if file := FirstFile(s.usualDirectories(), s.Soname); file != "" {
		return Open(file, Lazy)
	}
	// The loader's message begins with the bare name only if it found no such file.
	if !strings.HasPrefix(loaderErr.Error(), s.Soname+":") {
		return nil, loaderErr
	}
	return nil, fmt.Errorf("%s was %w in $%s, LD_LIBRARY_PATH (%s), under $%s, in the loader's cache or under %s",
		s.Soname, ErrNotFound, s.ExactVariable, cmp.Or(os.Getenv("LD_LIBRARY_PATH"), "not set"),
		strings.Join(s.HomeVariables, ", $"), strings.Join(s.Prefixes, ", "))
}

// chosenDirectories lists those that the environment names.
func (s Search) chosenDirectories() []string {
	directories := LibraryPath()
	for _, variable := range s.HomeVariables {
		home := os.Getenv(variable)
		if home == "" {
			continue
		}
		for _, below := range []string{"lib", "lib64", "build/lib", "build/release", "build", "."} {
			directories = append(directories, filepath.Join(home, below))
		}
	}
	return directories
}

// usualDirectories lists where the vendor installs, with the newest release first.
func (s Search) usualDirectories() []string {
	var directories []string
	for _, prefix := range s.Prefixes {
		matches, _ := filepath.Glob(prefix + "/lib*")
		slices.Reverse(matches)
		directories = append(directories, matches...)
	}
	return directories
}

// LibraryPath lists the directories of LD_LIBRARY_PATH.
func LibraryPath() []string {
	return strings.FieldsFunc(os.Getenv("LD_LIBRARY_PATH"), func(r rune) bool { return r == ':' })
}

// Preloads lists the entries of LD_PRELOAD.
func Preloads() []string {
	return strings.FieldsFunc(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' })
}

// MissingPreloads lists the entries of LD_PRELOAD that are not in the process.
// The loader only prints a warning for those.
func MissingPreloads() []string {
	return slices.DeleteFunc(Preloads(), func(entry string) bool {
		_, err := Open(entry, Lazy|NoLoad)
		return err == nil
	})
}

// FirstFile returns the path of a regular file in the first directory that has it, or "".
func FirstFile(directories []string, name string) string {
	for _, directory := range directories {
		path := filepath.Join(directory, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path
		}
	}
	return ""
}

// Describe identifies a library without reading its hundreds of megabytes.
func Describe(path string) *schemas.Library {
	library := &schemas.Library{Path: path}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		library.Path = resolved
	}
	if info, err := os.Stat(path); err == nil {
		library.Bytes = schemas.Size(info.Size())
	}
	file, err := elf.Open(path)
	if err != nil {
		return library
	}
	defer file.Close()
	const noteHeader = 16
	if section := file.Section(".note.gnu.build-id"); section != nil {
		if note, err := section.Data(); err == nil && len(note) > noteHeader {
			library.BuildID = hex.EncodeToString(note[noteHeader:])
		}
	}
	return library
}

// Locate returns the file that the loader would take for a name, or "". It looks in
// the directories first, since only the loader can read its cache, and it loads the file to do so.
func Locate(name string, directories []string) string {
	if strings.Contains(name, "/") {
		return FirstFile([]string{""}, name)
	}
	if file := FirstFile(directories, name); file != "" {
		return file
	}
	library, err := Open(name, Lazy)
	if err != nil {
		return ""
	}
	defer library.close()
	return library.Path()
}

// Loaded lists the shared libraries that are in the process.
func Loaded() ([]*Library, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, err
	}
	var loaded []*Library
	seen := map[string]bool{}
	for line := range strings.Lines(string(maps)) {
		// A line has an address range, permissions, an offset, a device, an inode and a path.
		fields := strings.Fields(line)
		start := strings.Index(line, "/")
		if start < 0 || !strings.Contains(fields[1], "x") {
			continue
		}
		path := strings.TrimSuffix(line[start:], "\n")
		if seen[path] {
			continue
		}
		seen[path] = true
		if library, err := Open(path, Lazy|NoLoad); err == nil {
			loaded = append(loaded, library)
		}
	}
	return loaded, nil
}
