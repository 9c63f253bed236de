package resume

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

// digest is short, since run.json has five for each node and stage. It guards against accidents only.
func digest[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // The values are muster's own types, which all marshal.
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}

// SettingsOf sums up all of a stage's config that bears on its results. It leaves
// out the number of nodes, the timeouts and on_failure, which change no result.
func SettingsOf(entry schemas.StageConfig) string {
	entry.OnFailure = ""
	entry.Run.NumRanks = 0
	entry.Run.Timeouts = schemas.Timeouts{}
	// These files may have moved. The limits are in the entry, and a script's content is part of each node's identity.
	entry.Validation.ThresholdsFile = ""
	entry.Run.EnvScriptLocal = ""
	if entry.Run.TLS.KeyFile != "" {
		entry.Run.TLS.KeyFile = "given"
	}
	return digest(entry)
}

// IdentityOf sums up a node, after the env script with that checksum has left those variables.
// It leaves out what changes by itself or with a reboot, such as the boot id and free memory.
func IdentityOf(node schemas.Inventory, parts probe.Parts, scriptSHA256 string, variables schemas.Env) schemas.Identity {
	machine := node.Machine
	machine.BootID = ""
	machine.Kernel = ""
	machine.MemoryBytes = (machine.MemoryBytes + 1<<29) >> 30 // Firmware reserves a little more or less at each boot.

	var gpus []schemas.GPU
	for _, gpu := range node.GPUs {
		gpu.FreeBytes = 0
		gpus = append(gpus, gpu)
	}
	var nics []schemas.NIC
	for _, nic := range node.NICs {
		nics = append(nics, schemas.NIC{Device: nic.Device, Port: nic.Port, LinkLayer: nic.LinkLayer, Firmware: nic.Firmware})
	}
	firmware := []string{parts.Product, parts.Board, parts.BIOS}
	kernel := []string{node.Kernel, parts.KernelCmdline}
	software := digestOfBoth(kernel, node.Software)
	if node.Image != nil {
		software = digestOfBoth(software, cmp.Or(node.Image.Digest, node.Image.Name))
	}
	return schemas.Identity{
		Machine:     digestOfBoth(machine, firmware),
		GPUs:        digestOfBoth(gpus, parts.GPUs),
		NICs:        digestOfBoth(nics, parts.GUIDs),
		Software:    software,
		Environment: digestOfBoth(scriptSHA256, []schemas.Env{variables, node.Env}),
	}
}

func digestOfBoth[A, B any](a A, b B) string { return digest(digest(a) + digest(b)) }

// changed names the aspects in which a node is not as it was.
func changed(before, now schemas.Identity) (aspects []string) {
	for _, aspect := range []struct{ name, before, now string }{
		{"the machine", before.Machine, now.Machine},
		{"its GPUs", before.GPUs, now.GPUs},
		{"its NICs", before.NICs, now.NICs},
		{"its kernel, image, driver or library", before.Software, now.Software},
		{"its env script or variables", before.Environment, now.Environment},
	} {
		if aspect.before != aspect.now {
			aspects = append(aspects, aspect.name)
		}
	}
	return aspects
}
