package launch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"muster/runner/internal/reexec"
	"muster/runner/internal/wire"
	"muster/schemas"
)

//go:embed bootstrap.sh
var bootstrapScript string

// remoteCommand is all that the node's shell sees, and means the same to sh, tcsh
// and fish. It runs a script that comes on stdin, after an empty line and up to
// a NUL. Only that line is timed, since bash pays for a timeout on every byte.
const remoteCommand = `exec bash --noprofile --norc -c 'read -r -t 60 && read -r -d "" script && eval "$script"'`

const (
	// Each chunk of the upload has the connect timeout. The node times several at
	// once, since each of its deadlines costs processes, and it only has to end some day.
	uploadChunk, chunksAtOnce = 1 << 20, 4
	// mostLaunches at once keeps each upload moving when the runner's link is the bottleneck.
	mostLaunches = 128
)

// Remote puts muster's binary on nodes, and starts the workers.
type Remote struct {
	workDir            string
	connect, heartbeat time.Duration
	builds             builds
	slots              chan struct{}
}

// NewRemote prepares to upload this very binary, or the file given for a node's GOARCH.
func NewRemote(workDir schemas.Path, timeouts schemas.Timeouts, binaries map[string]string) (*Remote, error) {
	builds, err := readBuilds(binaries)
	if err != nil {
		return nil, err
	}
	return &Remote{
		workDir: string(workDir), connect: time.Duration(timeouts.Connect), heartbeat: time.Duration(timeouts.Heartbeat),
		builds: builds, slots: make(chan struct{}, mostLaunches),
	}, nil
}

// A shell runs command lines on one node. It prints as what does that.
type shell interface {
	fmt.Stringer
	start(ctx context.Context, line string) (*command, error)
	// encrypts is false if a command's input can be read on the way.
	encrypts() bool
	// close lets go of all commands.
	close()
}

type command struct {
	stdin          io.Writer
	stdout, stderr io.Reader
	wait           func() error
}

// bootstrap starts the worker in a shell, which is closed with the link or on an error.
func (r *Remote) bootstrap(ctx context.Context, shell shell, log func(string)) (*Link, error) {
	s := &session{Remote: r, shell: shell, marker: rand.Text(), log: log}
	link, err := s.start(ctx)
	if err != nil {
		shell.close()
	}
	return link, err
}

// A session is one node's bootstrap.
type session struct {
	*Remote
	shell      shell
	marker     string
	log        func(string)
	lastStderr atomic.Pointer[string]
	// id is that of the worker's session on the node.
	id int
}

func (s *session) start(parent context.Context) (*Link, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	patience := time.AfterFunc(s.connect, cancel)
	defer patience.Stop()

	type result struct {
		link *Link
		err  error
	}
	done := make(chan result, 1)
	go func() {
		link, err := s.converse(ctx, func() { patience.Reset(s.connect) })
		done <- result{link, err}
	}()
	select {
	case r := <-done:
		if ctx.Err() == nil {
			return r.link, r.err
		}
	case <-ctx.Done():
	}
	return nil, &Error{Phase: schemas.PhaseUpload, Err: fmt.Errorf("%s began, but then nothing moved for %v (timeouts.connect)%s", s.shell, s.connect, s.lastWords())}
}

// converse answers the bootstrap script until it execs the worker.
func (s *session) converse(ctx context.Context, moved func()) (*Link, error) {
	failed := func(err error) (*Link, error) { return nil, &Error{Phase: schemas.PhaseUpload, Err: err} }
	command, err := s.run(ctx, s.script())
	if err != nil {
		return failed(err)
	}
	stderrRead := make(chan struct{})
	go func() {
		defer close(stderrRead)
		wire.EachLine(command.stderr, s.noteStderr)
	}()

	stdout := bufio.NewReader(command.stdout)
	link := &Link{
		Commands: command.stdin, Reports: stdout, Close: s.shell.close,
		Wait: func() error {
			err := command.wait()
			<-stderrRead
			return err
		},
	}
	for {
		line, _, err := stdout.ReadLine()
		if err != nil {
			<-stderrRead
			return failed(fmt.Errorf("%s ended before the worker started (%w); nodes need bash and coreutils%s",
				s.shell, cmp.Or(command.wait(), io.EOF), s.lastWords()))
		}
		word, detail, _ := strings.Cut(string(line), " ")
		switch word {
		case "muster:send":
			go upload(command.stdin, s.builds[detail].binary, moved) // while a node that fails halfway says why
		case "muster:error":
			return failed(errors.New(detail))
		case "muster:architecture":
			return nil, &Error{Phase: schemas.PhaseUpload, WrongArchitecture: true, Err: lacking(detail)}
		case "muster:session":
			s.id, _ = strconv.Atoi(detail)
		case "muster:start":
			link.Sweep = func(ctx context.Context) error { return s.sweep(ctx, detail) }
			if s.shell.encrypts() {
				return link, nil
			}
		case wire.KeyWord:
			if link.Sweep == nil {
				continue // no worker has said that
			}
			if link.Commands, err = wire.Seal(command.stdin, detail); err != nil {
				return failed(err)
			}
			return link, nil
		}
	}
}

func (s *session) noteStderr(line string) {
	s.lastStderr.Store(&line)
	s.log(line)
}

func (s *session) lastWords() string {
	if line := s.lastStderr.Load(); line != nil {
		return fmt.Sprintf(". It last printed: %q", *line)
	}
	return ""
}

func (s *session) run(ctx context.Context, script string) (*command, error) {
	command, err := s.shell.start(ctx, remoteCommand)
	if err == nil {
		_, err = io.WriteString(command.stdin, "\n"+script+"\x00")
	}
	return command, err
}

func (s *session) script() string {
	var script strings.Builder
	for name, value := range map[string]string{
		"dir": s.workDir, "marker": s.marker, "heartbeat": s.heartbeat.String(),
		"chunk": fmt.Sprint(chunksAtOnce * uploadChunk), "patience": fmt.Sprintf("%.1f", chunksAtOnce*s.connect.Seconds()),
	} {
		fmt.Fprintf(&script, "%s=%s\n", name, quote(value))
	}
	if !s.shell.encrypts() {
		fmt.Fprintf(&script, "export %s=1\n", wire.SealVariable)
	}
	return script.String() + s.builds.declaration() + bootstrapScript
}

func upload(stdin io.Writer, binary []byte, moved func()) {
	for chunk := range slices.Chunk(binary, uploadChunk) {
		if _, err := stdin.Write(chunk); err != nil {
			return
		}
		moved()
	}
}

func (s *session) sweep(ctx context.Context, binary string) error {
	const swept = "muster:swept" // since srun's exit status is not always the task's
	done := make(chan error, 1)
	go func() {
		// The file is opened before it is judged, so it cannot be swapped afterwards.
		command, err := s.run(ctx, fmt.Sprintf(`exec 9<%s && [[ -O /dev/fd/9 ]] && /dev/fd/9 %s %s %d && echo %s >&2`, quote(binary), reexec.Sweep, s.marker, s.id, swept))
		if err == nil {
			var printed bytes.Buffer
			_, _ = printed.ReadFrom(command.stderr)
			if err = command.wait(); err == nil && !strings.Contains(printed.String(), swept) {
				err = errors.New("the sweep was cut short")
			}
			err = withOutput(err, printed.String())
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

// quote makes any text one word for bash.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
