// Package bootstrap puts muster's binary on a node and starts the worker there. It needs
// only a [Shell] on the node, so every launcher of remote nodes shares it.
package bootstrap

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"muster/config"
	"muster/runner/internal/launch"
	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

//go:embed bootstrap.sh
var bootstrapScript string

// RemoteCommand is all that the node's shell sees, and means the same to sh, tcsh and fish. It runs
// a script that comes on stdin, as [Frame] writes it. Given the length, bash need not read byte by byte.
const RemoteCommand = `exec bash --noprofile --norc -c 'read -r -t 60 length && LC_ALL=C read -r -N "$length" script && eval "$script"'`

// Frame is the input that makes [RemoteCommand] run a script.
func Frame(script string) string { return fmt.Sprintf("%d\n%s", len(script), script) }

// A Shell runs command lines on one node. A container is a Shell that wraps another.
type Shell interface {
	// Name is what messages call it, such as "srun".
	Name() string
	// Start passes a line to a POSIX shell, tcsh or fish. ctx bounds only the start.
	Start(ctx context.Context, line string) (*Command, error)
	// Prelude is bash code to run before the bootstrap script. It may set the
	// variable address, which becomes the link's Address.
	Prelude() string
	// Encrypts is false if others can read a command's input on its way to the node.
	Encrypts() bool
	// Close disconnects from all commands.
	Close()
}

// A Command is running on a node.
type Command struct {
	Stdin          io.Writer
	Stdout, Stderr io.Reader
	// Wait returns how the command ended.
	Wait func() error
}

// Bootstrap holds what the nodes of one run share.
type Bootstrap struct {
	workDir            string
	connect, heartbeat time.Duration
	binaries           binaries
	// runID tells this run's claims on a directory from those of other runs.
	runID string
	// ended has a channel for each session, by its marker, which is closed when its start has ended.
	ended sync.Map
}

// New prepares to upload the running binary, or the file that was given for a node's architecture.
func New(setup *config.Setup) (*Bootstrap, error) {
	binaries, err := readBinaries(setup.Launch.WorkerBinaries)
	if err != nil {
		return nil, err
	}
	timeouts := setup.Config.Run.Timeouts
	return &Bootstrap{
		workDir:   string(setup.Config.Artifacts.RemoteWorkDir),
		connect:   time.Duration(timeouts.Connect),
		heartbeat: time.Duration(timeouts.Heartbeat),
		binaries:  binaries,
		runID:     rand.Text(),
	}, nil
}

// DefaultTo names the directory for the binary, unless the config has named one.
func (b *Bootstrap) DefaultTo(dir string) {
	if b.workDir == config.DefaultRemoteWorkDir {
		b.workDir = dir
	}
}

// Start starts the worker in a shell. The shell is closed with the link, or at once on an error.
func (b *Bootstrap) Start(ctx context.Context, shell Shell, log func(string)) (*launch.Link, error) {
	s := &session{Bootstrap: b, shell: shell, marker: rand.Text(), log: log}
	ended := make(chan struct{})
	defer close(ended)
	b.ended.Store(s.marker, ended)
	link, err := s.start(ctx)
	if err != nil {
		shell.Close()
	}
	return link, err
}

// A session is one node's bootstrap.
type session struct {
	*Bootstrap
	shell    Shell
	marker   string
	log      func(string)
	lastLine atomic.Pointer[string]
	// id is the worker's session ID on the node.
	id int
}

func (s *session) start(parent context.Context) (*launch.Link, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	timeout := time.AfterFunc(s.connect, cancel)
	defer timeout.Stop()

	type result struct {
		link *launch.Link
		err  error
	}
	done := make(chan result, 1)
	go func() {
		link, err := s.handshake(ctx, func() { timeout.Reset(s.connect) })
		done <- result{link, err}
	}()
	select {
	case r := <-done:
		if ctx.Err() == nil {
			return r.link, r.err
		}
	case <-ctx.Done():
	}
	return nil, &launch.Error{Phase: schemas.PhaseUpload, Err: fmt.Errorf("%s began, but muster's worker did not start, and no data was sent for %v (timeouts.connect)%s", s.shell.Name(), s.connect, s.lastStderr())}
}

// handshake answers the bootstrap script until it execs the worker.
func (s *session) handshake(ctx context.Context, moved func()) (*launch.Link, error) {
	failed := func(err error) (*launch.Link, error) { return nil, &launch.Error{Phase: schemas.PhaseUpload, Err: err} }
	command, err := run(ctx, s.shell, s.script())
	if err != nil {
		return failed(err)
	}
	stderrRead := make(chan struct{})
	go func() {
		defer close(stderrRead)
		wire.EachLine(command.Stderr, s.noteStderr)
	}()

	stdout := bufio.NewReader(command.Stdout)
	received := make(chan struct{}, 1)
	link := &launch.Link{
		Commands: command.Stdin, Reports: stdout, Close: s.shell.Close,
		Wait: func() error {
			err := command.Wait()
			<-stderrRead
			return err
		},
	}
	for {
		line, _, err := stdout.ReadLine()
		if err != nil {
			<-stderrRead
			return failed(fmt.Errorf("%s ended before the worker started (%w); nodes need bash and coreutils%s",
				s.shell.Name(), cmp.Or(command.Wait(), io.EOF), s.lastStderr()))
		}
		word, detail, _ := strings.Cut(string(line), " ")
		switch word {
		case "muster:claimed":
			go s.awaitOtherNode(ctx, command.Stdin, detail, moved)
		case "muster:send":
			// Reading goes on meanwhile, since a node that fails halfway prints the reason.
			go s.upload(ctx, command.Stdin, detail, received, moved)
		case "muster:received":
			select {
			case received <- struct{}{}:
			default: // No chunk was sent.
			}
		case "muster:error":
			return failed(errors.New(detail))
		case "muster:architecture":
			return nil, &launch.Error{Phase: schemas.PhaseUpload, WrongArchitecture: true, Err: noBinaryError(detail)}
		case "muster:address":
			link.Address = detail
		case "muster:session":
			s.id, _ = strconv.Atoi(detail)
		case "muster:start":
			link.Sweep = func(ctx context.Context) error { return s.sweep(ctx, detail) }
			if s.shell.Encrypts() {
				return link, nil
			}
		case wire.KeyWord:
			if link.Sweep == nil {
				continue // the worker has not started, so this is noise from the login
			}
			link.Commands, err = wire.Seal(command.Stdin, detail)
			if err != nil {
				return failed(err)
			}
			return link, nil
		}
	}
}

func (s *session) noteStderr(line string) {
	s.lastLine.Store(&line)
	s.log(line)
}

func (s *session) lastStderr() string {
	if line := s.lastLine.Load(); line != nil {
		return fmt.Sprintf(". It last printed: %q", *line)
	}
	return ""
}

func run(ctx context.Context, shell Shell, script string) (*Command, error) {
	command, err := shell.Start(ctx, RemoteCommand)
	if err == nil {
		_, err = io.WriteString(command.Stdin, Frame(script))
	}
	return command, err
}

func (s *session) script() string {
	var script strings.Builder
	script.WriteString("address=\n" + s.shell.Prelude() + "\n")
	for name, value := range map[string]string{
		"dir": s.workDir, "run": s.runID, "marker": s.marker, "heartbeat": s.heartbeat.String(),
		"chunk": fmt.Sprint(uploadChunk), "timeout": fmt.Sprintf("%.1f", nodeTimeouts*s.connect.Seconds()),
	} {
		fmt.Fprintf(&script, "%s=%s\n", name, Quote(value))
	}
	if !s.shell.Encrypts() {
		fmt.Fprintf(&script, "export %s=1\n", wire.SealVariable)
	}
	return script.String() + s.binaries.declaration() + bootstrapScript
}

func (s *session) sweep(ctx context.Context, binary string) error {
	// The file is opened before it is judged, so it cannot be swapped afterwards.
	return Sweep(ctx, s.shell, fmt.Sprintf(`exec 9<%s && [[ -O /dev/fd/9 ]] && /dev/fd/9 %s %s %d`, Quote(binary), reexec.Sweep, s.marker, s.id))
}

// Sweep runs a bash script that cleans up, and returns nil if its last command succeeds.
func Sweep(ctx context.Context, shell Shell, script string) error {
	// The sweep confirms its success in words, because srun's exit status is not always the task's.
	const swept = "muster:swept"
	done := make(chan error, 1)
	go func() {
		command, err := run(ctx, shell, script+" && echo "+swept+" >&2")
		if err == nil {
			var lastLine string
			confirmed := false
			wire.EachLine(command.Stderr, func(line string) {
				lastLine = line
				confirmed = confirmed || strings.Contains(line, swept)
			})
			err = command.Wait()
			if err == nil && !confirmed {
				err = errors.New("the sweep was cut short")
			}
			err = launch.WithOutput(err, lastLine)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Quote makes any text one word for bash.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
