package container

import (
	"cmp"
	_ "embed"
	"os"
	"slices"
	"strings"

	"muster/runner/internal/launch/internal/bootstrap"
	"muster/runner/internal/reexec"
	"muster/schemas"
)

var (
	//go:embed start.sh
	startScript string
	//go:embed entry.sh
	entryScript string
	//go:embed remove.sh
	removeScript string
)

// limits returns the flags that lift a container's limits, without those that the user has set.
func (s *starter) limits() []string {
	mentions := func(text string) bool {
		return slices.ContainsFunc(s.Flags, func(flag string) bool { return strings.Contains(flag, text) })
	}
	var limits []string
	if s.Runtime.IsEngine() && !mentions("memlock=") {
		limits = append(limits, "--ulimit=memlock=-1:-1")
	}
	// Podman allows 2048 threads by default, which the ranks of a node can exceed.
	if s.Runtime == schemas.Podman && !mentions("--pids-limit") {
		limits = append(limits, "--pids-limit=-1")
	}
	return limits
}

// removal defines the functions that remove a container.
func (s *starter) removal(name string) string {
	return variable("runtime", string(s.Runtime)) + array("command", s.Command) + variable("name", name) + removeScript
}

func (s *starter) startup(name string, limits []string) string {
	return s.removal(name) +
		variable("image", string(s.Image)) + variable("archive", string(s.Archive)) + variable("cache", s.cache) +
		array("mounts", s.Mounts) + array("flags", s.Flags) + array("limits", limits) +
		variable("entry", entryScript) + variable("terminated", reexec.Terminated) + startScript
}

// sweepScript gives up by itself, in case the runner does not wait for it.
func (s *starter) sweepScript(name string) string {
	return s.removal(name) + "until remove && is_gone; do ((SECONDS < 8)) || exit 1; sleep 0.1; done"
}

// pyxisFlags gives the container no name, because pyxis keeps the files of a named container after its step.
func (s *starter) pyxisFlags() []string {
	// A step has the runner's environment, and so its home.
	withHome := func(path schemas.Path) string {
		return strings.ReplaceAll(string(path), "{home}", cmp.Or(os.Getenv("HOME"), "/"))
	}
	flags := []string{"--container-image=" + withHome(s.Image)}
	var mounts []string
	for _, mount := range s.Mounts {
		mounts = append(mounts, withHome(mount))
	}
	if len(mounts) > 0 {
		flags = append(flags, "--container-mounts="+strings.Join(mounts, ","))
	}
	return append(flags, s.Flags...)
}

// pyxisLine runs in a container that srun has made.
func pyxisLine(name string) string {
	return "exec bash --noprofile --norc -c " + bootstrap.Quote(entryScript) + " muster MUSTER_CONTAINER=" + name
}

func variable(name, value string) string { return name + "=" + bootstrap.Quote(value) + "\n" }

func array[T ~string](name string, values []T) string {
	var words []string
	for _, value := range values {
		words = append(words, bootstrap.Quote(string(value)))
	}
	return name + "=(" + strings.Join(words, " ") + ")\n"
}
