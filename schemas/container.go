package schemas

// Container says in which container each node's worker and ranks run.
type Container struct {
	Runtime ContainerRuntime `json:"runtime" config:"required"`
	// The image as the runtime names it. For apptainer and pyxis it may also be a path on the nodes.
	Image Path `json:"image" config:"required"`
	// How the runtime is called on the nodes, such as [sudo, -n, docker]. By default it is the runtime's name.
	Command []string `json:"command,omitempty" validate:"min=1"`
	// Further flags for `docker run`, `podman run`, `apptainer exec` or srun, one word in each entry.
	Flags []string `json:"flags,omitempty"`
	// Paths of the node that the container sees, each as SOURCE, SOURCE:TARGET or SOURCE:TARGET:ro.
	Mounts []Path `json:"mounts,omitempty"`
	// For docker and podman: a file on the nodes, as `docker save` writes it, that is loaded in place of a pull.
	Archive Path `json:"archive,omitempty"`
	// For docker and podman: how the containers' names begin. By default it is "muster".
	Name string `json:"name,omitempty"`
	// How long a node may take to pull, load or unpack the image. By default it is 30m.
	PullTimeout Duration `json:"pull_timeout,omitempty"`
}

// Shown returns the part of a container that may be recorded, or nil for none. The flags and the command may hold secrets.
func (c *Container) Shown() *Container {
	if c == nil {
		return nil
	}
	return &Container{Runtime: c.Runtime, Image: c.Image, Mounts: c.Mounts, Archive: c.Archive}
}

// ContainerRuntime is the program that starts containers.
type ContainerRuntime string

// The container runtimes. Pyxis is the plugin that gives Slurm's srun its container flags.
const (
	Docker    ContainerRuntime = "docker"
	Podman    ContainerRuntime = "podman"
	Apptainer ContainerRuntime = "apptainer"
	Pyxis     ContainerRuntime = "pyxis"
)

// Choices lists the valid values.
func (ContainerRuntime) Choices() []string { return names(Docker, Podman, Apptainer, Pyxis) }

// IsEngine reports whether the runtime keeps a store of images and knows its containers by name, as Docker does.
func (r ContainerRuntime) IsEngine() bool { return r == Docker || r == Podman }
