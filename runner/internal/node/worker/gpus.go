package worker

import (
	"context"
	"io/fs"
	"os"
	"os/exec"

	"muster/runner/internal/node/gpuinfo"
	"muster/runner/internal/node/hardware"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// lookAtGPUs returns the GPUs' identities, and with follow watches their counters. A node without GPUs starts no process.
func (w *worker) lookAtGPUs(ctx context.Context, root fs.FS, follow bool) []probe.GPUPart {
	variables := w.env.variables
	if !gpuinfo.MayHaveGPUs(root, func(name string) string { return variables[schemas.Variable(name)] }) {
		w.gpus.Close()
		return nil
	}
	command := func(name string, args ...string) *exec.Cmd {
		// The process outlives this request. The watch ends it.
		return supervisedCommand(context.Background(), formatEnviron(variables), name, args...)
	}
	parts, err := w.gpus.Configure(ctx, command, follow)
	if err != nil {
		w.out.log("muster: cannot read the GPUs: " + err.Error())
	}
	return parts
}

func readHardware([]string) error {
	if os.Getenv(wire.MarkerVariable) == "" {
		return errNotForUsers
	}
	return hardware.Serve(os.Stdin, os.Stdout)
}
