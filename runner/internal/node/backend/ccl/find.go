package ccl

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"muster/runner/internal/node/dl"
	"muster/schemas"
)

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
	dirs := append(dl.LibraryPath(), filepath.Dir(library.Path), "/usr/local/lib", "/usr/lib64", "/usr/lib")
	multiarch, _ := filepath.Glob("/usr/lib/*-linux-gnu")
	for _, preload := range dl.Preloads() {
		dirs = append(dirs, filepath.Dir(preload))
	}
	for _, name := range names {
		search := append(dirs, multiarch...)
		if filepath.IsAbs(name) {
			search = []string{"/"}
		}
		if file := dl.FirstFile(search, name); file != "" {
			return dl.Describe(file)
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
