package config

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"muster/schemas"
)

// cvsContainer is the block `container` of CVS's cluster.json.
type cvsContainer struct {
	Lifetime string       `json:"lifetime"`
	Image    schemas.Path `json:"image" config:"required"`
	ImageTar schemas.Path `json:"image_tar"`
	Name     string       `json:"name" config:"nullable"`
	Env      schemas.Env  `json:"env" config:"nullable"`
	Runtime  struct {
		Name string           `json:"name"`
		Args cvsContainerArgs `json:"args" config:"nullable"`
	} `json:"runtime" config:"nullable"`
}

type cvsContainerArgs struct {
	Volumes     []string          `json:"volumes"`
	Devices     []string          `json:"devices"`
	CapAdd      []string          `json:"cap_add"`
	SecurityOpt []string          `json:"security_opt"`
	GroupAdd    []string          `json:"group_add"`
	Ulimit      []string          `json:"ulimit"`
	Network     string            `json:"network"`
	IPC         string            `json:"ipc"`
	Privileged  bool              `json:"privileged"`
	Env         schemas.Env       `json:"env" config:"nullable"`
	Registry    map[string]string `json:"registry" config:"nullable"`
}

// cvsDocker calls Docker as CVS does: through sudo wherever that needs no password.
var cvsDocker = []string{"sh", "-c", `if sudo -n true 2>/dev/null; then exec sudo -n docker "$@"; fi; exec docker "$@"`, "docker"}

// decodeCVSContainer gives a cluster the container that a CVS file asks for, if any. Unlike the rest of
// the file the block is read strictly, since a setting that is passed over would change what is tested.
func decodeCVSContainer(d *document, names placeholders, cluster *schemas.Cluster) {
	orchestrator := lookup(d.root, "orchestrator")
	if orchestrator == nil || !strings.EqualFold(strings.TrimSpace(orchestrator.Value), "container") {
		return
	}
	block := lookup(d.root, "container")
	if block == nil {
		d.failAt(orchestrator.Line, "orchestrator", "is container, but the file has no `container`; add that with an `image`, or use baremetal")
		return
	}
	var given cvsContainer
	given.Runtime.Args.Privileged = true
	d.lines["container"] = block.Line
	(&decoder{document: d, names: names}).value(block, "container", reflect.ValueOf(&given).Elem())
	refuseCVSSettings(d, given)

	c := &schemas.Container{
		Runtime: schemas.Docker, Command: cvsDocker, Image: given.Image, Archive: given.ImageTar, Name: given.Name,
		Flags: given.Runtime.Args.flags(),
	}
	checkImage(d, "container.image", *c)
	checkContainerName(d, "container.name", c.Name)
	fillContainer(c)
	cluster.Container = c

	// As flags, the variables' values would show in the list of processes.
	env := schemas.Env{}
	for _, more := range []schemas.Env{cluster.Env, given.Env, given.Runtime.Args.Env} {
		maps.Copy(env, more)
	}
	cluster.Env = env
}

func refuseCVSSettings(d *document, given cvsContainer) {
	if lifetime := cmp.Or(given.Lifetime, "per_run"); lifetime != "per_run" {
		d.failf("container.lifetime", "muster cannot honour %q, since it starts its own containers and leaves none behind; use per_run", lifetime)
	}
	if runtime := cmp.Or(given.Runtime.Name, "docker"); !strings.EqualFold(runtime, "docker") {
		d.failf("container.runtime.name", "muster cannot honour %q here; use docker, or muster's own cluster file for podman, apptainer or pyxis", runtime)
	}
	if len(given.Runtime.Args.Registry) > 0 {
		d.failf("container.runtime.args.registry", "muster cannot honour this, since it logs in to no registry; run `docker login` on the nodes, and remove the key")
	}
}

func (a cvsContainerArgs) flags() []string {
	var flags []string
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				flags = append(flags, flag+"="+value)
			}
		}
	}
	add("--volume", a.Volumes...)
	add("--device", a.Devices...)
	add("--cap-add", a.CapAdd...)
	add("--security-opt", a.SecurityOpt...)
	add("--group-add", a.GroupAdd...)
	// muster asks for unlimited locked memory itself, and does without where that is refused.
	add("--ulimit", slices.DeleteFunc(a.Ulimit, func(limit string) bool { return limit == "memlock=-1" || limit == "memlock=-1:-1" })...)
	add("--network", a.Network)
	add("--ipc", a.IPC)
	if a.Privileged {
		flags = append(flags, "--privileged")
	}
	return flags
}
