package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"muster/config/launcher"
	"muster/schemas"
)

const (
	containerPath = "cluster.container"
	// Images with ROCm or CUDA have tens of gigabytes, and all nodes pull at once.
	defaultPullTimeout = schemas.Duration(30 * time.Minute)
)

// checkContainer applies the rules to the container of muster's own cluster file, and fills in its defaults.
func checkContainer(d *document, c *schemas.Container) {
	at := func(key string) string { return child(containerPath, key) }
	if c == nil || !d.sound(at("runtime")) {
		return
	}
	checkImage(d, at("image"), *c)
	checkContainerName(d, at("name"), c.Name)
	checkContainerFlags(d, at("flags"), *c)
	for i, mount := range c.Mounts {
		c.Mounts[i] = checkMount(d, item(at("mounts"), i), mount)
	}
	if len(c.Command) > 0 && strings.Contains(c.Command[0], " ") && !strings.HasPrefix(c.Command[0], "/") {
		d.failf(item(at("command"), 0), "%q is several words; give each an entry of its own, as in [sudo, -n, docker]", c.Command[0])
	}
	for _, key := range []string{"archive", "name"} {
		if d.has(at(key)) && !c.Runtime.IsEngine() {
			d.failf(at(key), "is only for docker and podman; remove it")
		}
	}
	if d.has(at("command")) && c.Runtime == schemas.Pyxis {
		d.failf(at("command"), "does not apply to pyxis, which is a part of srun; remove it")
	}
	fillContainer(c)
}

func fillContainer(c *schemas.Container) {
	c.Name = cmp.Or(c.Name, "muster")
	c.PullTimeout = cmp.Or(c.PullTimeout, defaultPullTimeout)
	if c.Command == nil {
		c.Command = []string{string(c.Runtime)}
	}
}

// checkContainerLauncher refuses a container that does not fit the chosen launcher. A preview
// that names no nodes is exempt, since it may be made before the nodes are known.
func checkContainerLauncher(d *document, c *schemas.Container, sources Sources) {
	chosen := string(sources.Launch.Launcher)
	runsHere := chosen == launcher.Local.Name && sources.Local
	switch {
	case c == nil:
	case c.Runtime == schemas.Pyxis && (runsHere || chosen == launcher.SSH.Name):
		d.failf(child(containerPath, "runtime"), "pyxis works only through srun, but the launcher is %s; start muster in a Slurm job with --launcher slurm", chosen)
	case runsHere && d.has("cluster.ssh"):
		d.failf("cluster.nodes", "is missing, though the file has `ssh`; list the nodes or give --hosts, or remove `ssh` for a run on this machine")
	}
}

func checkImage(d *document, path string, c schemas.Container) {
	image := string(c.Image)
	switch {
	case !d.sound(path):
	case strings.HasPrefix(image, "-") || strings.ContainsFunc(image, unicode.IsControl):
		d.failf(path, "%q is not the name of an image; flags belong under `flags`", image)
	case c.Runtime.IsEngine() && !imageReference.MatchString(image):
		d.failf(path, "%q is not the name of an image for %s; write it as in rocm/dev-ubuntu-24.04:7.0, and give a file as `archive`", image, c.Runtime)
	}
}

var (
	imageReference = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:@-]*(/[A-Za-z0-9_.:@-]+)*$`)
	containerName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
)

func checkContainerName(d *document, path, name string) {
	if name != "" && !containerName.MatchString(name) {
		d.failf(path, "%q cannot begin the name of a container; use up to 64 letters, digits, _, . and -", name)
	}
}

// ownEngineFlags matches the flags of `docker run` that would garble the worker's streams, or let its container stay.
var ownEngineFlags = regexp.MustCompile(`^(-[ditP]*[dt][ditP]*|-a|--(tty|detach|attach|name|entrypoint|restart)(=.*)?|--(rm|interactive)=.*)$`)

func checkContainerFlags(d *document, path string, c schemas.Container) {
	// A word that is no flag's value would be taken for the image.
	mayBeValue := false
	for i, word := range c.Flags {
		name, _, hasValue := strings.Cut(word, "=")
		isFlag := strings.HasPrefix(word, "-") && word != "--"
		switch at := item(path, i); {
		case !d.sound(at):
		case isFlag && strings.ContainsFunc(name, unicode.IsSpace):
			d.failf(at, "%q is several words; give each an entry of its own, or join a flag and its value with =", word)
		case !isFlag && !mayBeValue:
			d.failf(at, "%q is neither a flag nor a flag's value; quote an entry that has a comma in it", word)
		case c.Runtime.IsEngine() && ownEngineFlags.MatchString(word):
			d.failf(at, "%s cannot be given, since muster names, attaches to and removes the container itself; remove it", name)
		}
		mayBeValue = isFlag && !hasValue
	}
}

// checkMount returns a mount with its target filled in.
func checkMount(d *document, path string, mount schemas.Path) schemas.Path {
	parts := strings.Split(string(mount), ":")
	if len(parts) == 1 {
		parts = append(parts, parts[0])
	}
	isRelative := func(part string) bool { return !strings.HasPrefix(part, "/") && !strings.HasPrefix(part, "{home}") }
	switch {
	case !d.sound(path):
	case strings.Contains(string(mount), ","):
		d.failf(path, "%q has a comma, at which runtimes split a mount; give each mount an entry of its own", mount)
	case len(parts) > 3 || slices.ContainsFunc(parts[:2], isRelative):
		d.failf(path, "%q is not a mount; write SOURCE, SOURCE:TARGET or SOURCE:TARGET:ro, with full paths", mount)
	case len(parts) == 3 && parts[2] != "ro" && parts[2] != "rw":
		d.failf(path, "%q is not an option of a mount; use ro or rw, or give the runtime's own flag under `flags`", parts[2])
	}
	return schemas.Path(strings.Join(parts, ":"))
}
