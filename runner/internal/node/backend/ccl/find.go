package ccl

import (
	"cmp"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"muster/schemas"
)

// find opens the collective library. A file that is there but does not load is
// an error: going on to another would test a library that the site did not choose.
func (v vendor) find() (*sharedObject, error) {
	if file := os.Getenv(v.exactFile); file != "" {
		return openShared(file, 0)
	}
	const onlyIfLoaded = 4 // RTLD_NOLOAD
	if preloaded, err := openShared(v.soname, onlyIfLoaded); err == nil {
		return preloaded, nil
	}

	chosen := libraryPath()
	for _, variable := range v.homes {
		if home := os.Getenv(variable); home != "" {
			for _, below := range []string{"lib", "lib64", "build/lib", "build/release", "build", "."} {
				chosen = append(chosen, filepath.Join(home, below))
			}
		}
	}
	if file := firstFile(chosen, v.soname); file != "" {
		return openShared(file, 0)
	}
	library, loaderErr := openShared(v.soname, 0)
	if loaderErr == nil {
		return library, nil
	}
	var usual []string
	for _, prefix := range v.prefixes {
		dirs, _ := filepath.Glob(prefix + "/lib*")
		slices.Reverse(dirs) // the newest release first
		usual = append(usual, dirs...)
	}
	if file := firstFile(usual, v.soname); file != "" {
		return openShared(file, 0)
	}
	return nil, fmt.Errorf("looked for %s in $%s, LD_LIBRARY_PATH (%s), under $%s, in the loader's cache (%w) and under %s",
		v.soname, v.exactFile, cmp.Or(os.Getenv("LD_LIBRARY_PATH"), "not set"), strings.Join(v.homes, ", $"), loaderErr, strings.Join(v.prefixes, ", "))
}

func libraryPath() []string {
	return strings.FieldsFunc(os.Getenv("LD_LIBRARY_PATH"), func(r rune) bool { return r == ':' })
}

func firstFile(dirs []string, name string) string {
	for _, dir := range dirs {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// describeFile identifies a library without reading its hundreds of megabytes.
func describeFile(path string) *schemas.Library {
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

// findNetPlugin looks where the library will, since it loads its plugin only
// with the first communicator: too late to compare nodes.
func (v vendor) findNetPlugin(library *schemas.Library, conf schemas.Env) *schemas.Library {
	const variable = "NCCL_NET_PLUGIN"
	setting, _, _ := strings.Cut(cmp.Or(os.Getenv(variable), conf[variable]), ",")
	names := []string{v.stem + "-net.so"}
	switch {
	case strings.EqualFold(setting, "none"):
		return nil
	case setting != "":
		names = []string{setting, v.stem + "-net-" + setting + ".so"}
	}
	dirs := append(libraryPath(), filepath.Dir(library.Path), "/usr/local/lib", "/usr/lib64", "/usr/lib")
	multiarch, _ := filepath.Glob("/usr/lib/*-linux-gnu")
	for preload := range strings.FieldsFuncSeq(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' }) {
		dirs = append(dirs, filepath.Dir(preload))
	}
	for _, name := range names {
		search := append(dirs, multiarch...)
		if filepath.IsAbs(name) {
			search = []string{"/"}
		}
		if file := firstFile(search, name); file != "" {
			return describeFile(file)
		}
	}
	return nil
}

// readLibraryConf returns the settings that the library takes from files, unseen in the environment.
func readLibraryConf() schemas.Env {
	home, _ := os.UserHomeDir()
	files := []string{
		"/etc/nccl.conf", "/etc/rccl.conf", filepath.Join(home, ".rccl.conf"),
		cmp.Or(os.Getenv("NCCL_CONF_FILE"), filepath.Join(home, ".nccl.conf")),
	}
	settings := schemas.Env{}
	for _, file := range files {
		text, _ := os.ReadFile(file) // most nodes have none
		for line := range strings.Lines(string(text)) {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(name, "#") {
				settings[schemas.Variable(name)] = value
			}
		}
	}
	return settings
}
