// Package launch defines how workers are started on nodes. Each way of starting
// them has a package below this one, and package launchers lists them all.
package launch

import (
	"context"
	"errors"
	"io"

	"muster/schemas"
)

// A Launcher starts the workers of one run.
type Launcher interface {
	// Describe fills in the record's fields about the launcher. It may be called
	// at any time, and can tell more once the workers have started.
	Describe(record *schemas.ClusterRecord)

	// Open prepares to start workers on the nodes. It is called once, after the first
	// run.json has been written. An error means that no worker can be started.
	Open(ctx context.Context, nodes []schemas.Node) error

	// Start starts the worker on one of the nodes that Open was given. It is called for
	// many nodes at once. ctx ends when the run is interrupted, and log receives what the
	// node prints outside the protocol. Any error fails the node; see [AsError].
	Start(ctx context.Context, node schemas.Node, log func(line string)) (*Link, error)

	// Revoked returns nil unless the nodes were taken from the run, as by a scheduler.
	// No node is then to blame for a failure. Since it may wait a few seconds for the
	// scheduler, call it only after something has gone wrong. It is safe for concurrent use.
	Revoked() *Revocation

	// Close releases what Open acquired, even if Open failed or was never called.
	// It is called after the last write of run.json.
	Close()
}

// A Revocation says, in the launcher's own words, that a run has lost its nodes.
type Revocation struct {
	// Reason becomes the run's error.
	Reason string
	// Cleanup says what becomes of the processes on a node whose clean-up could not be confirmed.
	Cleanup string
}

// Options hold what a launcher needs from its run, apart from the config.
type Options struct {
	// RunFile is the path of run.json.
	RunFile string
	// Passphrase asks for the passphrase of an SSH key. It is nil if nobody can be asked.
	Passphrase func(keyFile string) (string, error)
	// Warn shows the user a warning. It may be nil.
	Warn func(text string)
	// GPUs says what the plan's stages use on each node.
	GPUs GPUNeed
	// Log keeps lines under the name of a node, or of "runner".
	Log func(source string, lines []string)
}

// A GPUNeed is for a launcher that must ask for a node's GPUs.
type GPUNeed struct {
	// Ranks is the largest number of ranks that a stage starts on one node.
	Ranks int
	// AllFor names a stage that tests all GPUs of a node, however many it has. It is empty if there is none.
	AllFor string
}

// A Link is the connection to a running worker.
type Link struct {
	Commands io.Writer
	Reports  io.Reader

	// Address is where the other nodes reach this one. A node's data_ip overrides it.
	Address string
	// Peer is the address of another node. Without an Address, the worker uses the source
	// address of its route to Peer. With neither, work that needs an address fails.
	Peer string

	// Image is nil unless the worker runs in a container or a pod.
	Image *schemas.Image

	// Wait returns how the worker ended. Call it after Reports has ended.
	Wait func() error
	// Explain asks the cluster what has become of a worker that was lost. It may take some seconds
	// the first time, and gives the same answer after that. It is nil if there is nobody to ask.
	Explain func() Explanation
	// Sweep kills what is left of the worker and its ranks. Only a nil error confirms that nothing is left.
	Sweep func(ctx context.Context) error
	// Close disconnects from the worker, which then exits by itself.
	Close func()
}

// An Explanation is a cluster's own account of a lost worker.
type Explanation struct {
	// Text is added to the node's failure. It may be empty.
	Text string
	// Revocation is nil unless the worker was lost for a reason that is not its node's fault.
	Revocation *Revocation
}

// Loopback is the Address of a node that is alone in its run.
const Loopback = "127.0.0.1"

// Error says in which phase a launch failed.
type Error struct {
	Phase schemas.Phase
	// WrongArchitecture is set if the node cannot run any of the binaries at hand.
	WrongArchitecture bool
	Err               error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// AsError gives a phase to any error of [Launcher.Start]. An error that names
// none counts as a failure to connect. The result is nil only if err is.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	result := &Error{Phase: schemas.PhaseConnect, Err: err}
	if known, ok := errors.AsType[*Error](err); ok {
		result.Phase = known.Phase
		result.WrongArchitecture = known.WrongArchitecture
	}
	return result
}
