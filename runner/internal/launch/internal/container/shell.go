package container

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"muster/runner/internal/launch/internal/bootstrap"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A phase is how far the start of a container has come. Its value is the word in which the node reports it.
type phase string

const (
	connecting  phase = ""
	checking    phase = "muster:checking"
	unmountable phase = "muster:unmountable"
	fetching    phase = "muster:fetching"
	starting    phase = "muster:starting"
	inside      phase = "muster:inside"
)

// A shell is one container. It runs a single command, and ends with that.
type shell struct {
	*starter
	host bootstrap.Shell
	// run ends when the run is interrupted.
	run  context.Context
	name string

	command *bootstrap.Command
	stdout  *bufio.Reader
	stderr  *stderrRelay

	phase phase
	// ended is set if the node's command ended before the container was ready.
	ended  bool
	digest string
	// missing is the source of a mount that the node does not have.
	missing string

	// linked is set once the worker has started.
	used, linked, swept atomic.Bool
}

func (s *starter) newShell(run context.Context, host bootstrap.Shell, log func(string)) *shell {
	return &shell{starter: s, host: host, run: run, name: s.Name + "-" + strings.ToLower(rand.Text()), stderr: newStderrRelay(log)}
}

func (c *shell) Name() string    { return "the container" }
func (c *shell) Prelude() string { return c.host.Prelude() }
func (c *shell) Encrypts() bool  { return c.host.Encrypts() }

// open returns once the container's first process waits for its command line.
func (c *shell) open(limits []string) (err error) {
	if c.Runtime == schemas.Pyxis {
		c.command, err = c.startPyxis()
	} else {
		c.command, err = c.startOutside(limits)
	}
	if err != nil {
		return err
	}
	c.stdout = bufio.NewReader(c.command.Stdout)
	go c.stderr.read(c.command.Stderr)

	lines := make(chan string)
	abandoned := make(chan struct{})
	defer close(abandoned)
	go c.readUntilInside(lines, abandoned)

	timeout := time.NewTimer(c.timeout().length)
	defer timeout.Stop()
	for c.phase != inside {
		select {
		case line, more := <-lines:
			if !more {
				c.ended = true
				return c.explain()
			}
			if c.note(line) {
				timeout.Reset(c.timeout().length)
			}
		case <-timeout.C:
			return c.giveUp(c.explainTimeout())
		case <-c.run.Done():
			return c.giveUp(errors.New("interrupted while the container was being started"))
		}
	}
	return nil
}

// startOutside runs the script that starts the container.
func (c *shell) startOutside(limits []string) (*bootstrap.Command, error) {
	ctx, cancel := context.WithTimeout(c.run, c.connect)
	defer cancel()
	// The sweep finds the script by this last word.
	command, err := c.host.Start(ctx, bootstrap.RemoteCommand+" "+c.name)
	if err == nil {
		// A write fails only if the command has ended, and what that has printed then gives the reason.
		go func() { _, _ = io.WriteString(command.Stdin, bootstrap.Frame(c.startup(c.name, limits))) }()
	}
	return command, err
}

// startPyxis leaves the container to srun, which says nothing until it has fetched the image and started it.
func (c *shell) startPyxis() (*bootstrap.Command, error) {
	srun, isSrun := c.host.(Srun)
	if !isSrun {
		return nil, errors.New("pyxis works only through srun; start muster in a Slurm job with --launcher slurm")
	}
	c.phase = fetching
	return srun.StartWithFlags(c.pyxisFlags(), pyxisLine(c.name))
}

// readUntilInside leaves all that follows the container's first word unread. If the node's command ends first, it closes lines.
func (c *shell) readUntilInside(lines chan<- string, abandoned <-chan struct{}) {
	for line := range wire.Lines(c.stdout) {
		select {
		case lines <- line:
		case <-abandoned:
			continue
		}
		if phase(line) == inside {
			return
		}
	}
	<-c.stderr.ended
	_ = c.command.Wait() // The runtime's own words say more than its exit status.
	close(lines)
}

// note takes in a line from the node, and reports whether a new phase has begun.
func (c *shell) note(line string) bool {
	word, detail, _ := strings.Cut(line, " ")
	switch next := phase(word); next {
	case checking, fetching, starting, inside:
		c.phase = next
		return true
	case unmountable:
		c.phase, c.missing = next, detail
	case "muster:digest":
		c.digest = detail
	}
	return false
}

func (c *shell) failedToStart() bool { return c.ended && c.phase == starting }

// giveUp ends a start that is under way.
func (c *shell) giveUp(reason error) error {
	if c.phase != connecting {
		// An empty command line ends the container, and any line ends a pull.
		go func() { _, _ = io.WriteString(c.command.Stdin, "\n\x00") }()
		c.awaitEnd(hurriedRemoval)
	}
	return reason
}

// Start gives the container its one command.
func (c *shell) Start(_ context.Context, line string) (*bootstrap.Command, error) {
	if c.used.Swap(true) {
		return nil, errors.New("a container runs only one command")
	}
	stderr := c.stderr.handOver()
	if _, err := io.WriteString(c.command.Stdin, line+"\x00"); err != nil {
		return nil, err
	}
	return &bootstrap.Command{Stdin: c.command.Stdin, Stdout: c.stdout, Stderr: stderr, Wait: c.command.Wait}, nil
}

// sweep removes the container from outside, and confirms that it is gone.
func (c *shell) sweep(ctx context.Context) error {
	c.swept.Store(true)
	return bootstrap.Sweep(ctx, c.host, c.sweepScript(c.name))
}

const (
	removalTimeout = 10 * time.Second
	// hurriedRemoval takes the place of the sweep's share of the time that an interrupt may take.
	hurriedRemoval = 2 * time.Second
)

// Close first lets the runtime remove the container, since closing a Slurm step kills the runtime's client.
func (c *shell) Close() {
	defer c.host.Close()
	timeout := removalTimeout
	if c.run.Err() != nil {
		timeout = hurriedRemoval
	}
	switch {
	case c.swept.Load():
	case c.linked.Load():
		c.awaitEnd(timeout)
	default:
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		_ = c.sweep(ctx) // If this fails, the container ends with its input.
	}
}

func (c *shell) awaitEnd(timeout time.Duration) {
	select {
	case <-c.stderr.ended:
	case <-time.After(timeout):
	}
}
