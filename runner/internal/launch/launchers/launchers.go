// Package launchers lists the ways to start workers.
package launchers

import (
	"muster/config"
	"muster/config/launcher"
	"muster/runner/internal/launch"
	"muster/runner/internal/launch/kubernetes"
	"muster/runner/internal/launch/local"
	"muster/runner/internal/launch/slurm"
	"muster/runner/internal/launch/ssh"
)

type row struct {
	new func(*config.Setup, launch.Options) launch.Launcher
	// main runs the launcher's helper process, if it has one and the arguments name it.
	main func(args []string) (code int, handled bool)
}

// table has a row for each launcher that package launcher describes.
var table = map[string]row{
	launcher.Kubernetes.Name: {new: kubernetes.New},
	launcher.Local.Name:      {new: local.New},
	launcher.SSH.Name:        {new: ssh.New},
	launcher.Slurm.Name:      {new: slurm.New, main: slurm.CloserMain},
}

// New returns the launcher that config.Load has chosen. It starts nothing and reads no file.
func New(setup *config.Setup, options launch.Options) launch.Launcher {
	if setup.Cluster == nil {
		return local.New(setup, options)
	}
	row, found := table[string(setup.Launch.Launcher)]
	if !found {
		// A Setup that does not come from config.Load may name no launcher.
		return ssh.New(setup, options)
	}
	return row.new(setup, options)
}

// Main runs the helper process of a launcher if a program's arguments name one,
// and returns its exit code.
func Main(args []string) (code int, handled bool) {
	for _, row := range table {
		if row.main == nil {
			continue
		}
		if code, handled := row.main(args); handled {
			return code, true
		}
	}
	return 0, false
}
