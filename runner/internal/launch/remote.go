package launch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"muster/runner/internal/self"
	"muster/runner/internal/wire"
	"muster/schemas"
	"muster/ssh"
)

//go:embed bootstrap.sh
var bootstrap string

// remoteCommand is all that the login shell sees, and means the same to sh, tcsh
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

// Remote starts workers over SSH.
type Remote struct {
	workDir            string
	connect, heartbeat time.Duration
	binary             []byte
	name, crc          string
	slots              chan struct{}
}

// NewRemote prepares to upload this very binary.
func NewRemote(workDir schemas.Path, timeouts schemas.Timeouts) (*Remote, error) {
	binary, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return nil, fmt.Errorf("cannot read muster's own binary: %w", err)
	}
	return &Remote{
		workDir: string(workDir), connect: time.Duration(timeouts.Connect), heartbeat: time.Duration(timeouts.Heartbeat),
		binary: binary, name: fmt.Sprintf("muster-%.8x", sha256.Sum256(binary)), crc: fmt.Sprint(cksum(binary)),
		slots: make(chan struct{}, mostLaunches),
	}, nil
}

// Launcher returns the launcher of the node at the end of a route.
func (r *Remote) Launcher(route *ssh.Route) Launcher {
	return func(ctx context.Context, log func(string)) (*Link, error) {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()

		dialCtx, cancel := context.WithTimeout(ctx, r.connect)
		defer cancel()
		client, err := route.Dial(dialCtx)
		if err != nil {
			return nil, &Error{Phase: schemas.PhaseConnect, Err: err}
		}
		s := &session{Remote: r, client: client, marker: rand.Text(), log: log}
		link, err := s.start(ctx)
		if err != nil {
			client.Close()
		}
		return link, err
	}
}

// A session is one node's bootstrap.
type session struct {
	*Remote
	client *ssh.Client
	marker string
	log    func(string)
	// lastStderr may be read once stderr has ended.
	lastStderr string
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
	return nil, &Error{Phase: schemas.PhaseUpload, Err: fmt.Errorf("the login worked, but then nothing moved for %v (timeouts.connect)", s.connect)}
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
		wire.EachLine(command.Stderr, s.noteStderr)
	}()

	stdout := bufio.NewReader(command.Stdout)
	for {
		line, _, err := stdout.ReadLine()
		if err != nil {
			<-stderrRead
			return failed(fmt.Errorf("the login ended before the worker started (%w); nodes need bash and coreutils. It last printed: %q",
				cmp.Or(command.Wait(), io.EOF), s.lastStderr))
		}
		word, detail, _ := strings.Cut(string(line), " ")
		switch word {
		case "muster:send":
			go s.upload(command.Stdin, moved) // while a node that fails halfway says why
		case "muster:error":
			return failed(errors.New(detail))
		case "muster:architecture":
			return nil, &Error{Phase: schemas.PhaseUpload, WrongArchitecture: true,
				Err: fmt.Errorf("the node is %s, and this muster is built for %s; run muster on a machine like the nodes", detail, platform())}
		case "muster:start":
			return &Link{
				Commands: command.Stdin, Reports: stdout, Close: s.client.Close,
				Wait: func() error {
					err := command.Wait()
					<-stderrRead
					return err
				},
				Sweep: func(ctx context.Context) error { return s.sweep(ctx, detail) },
			}, nil
		}
	}
}

func (s *session) noteStderr(line string) {
	s.lastStderr = line
	s.log(line)
}

func (s *session) run(ctx context.Context, script string) (*ssh.Command, error) {
	command, err := s.client.Start(ctx, remoteCommand)
	if err == nil {
		_, err = io.WriteString(command.Stdin, "\n"+script+"\x00")
	}
	return command, err
}

func (s *session) script() string {
	var script strings.Builder
	for name, value := range map[string]string{
		"dir": s.workDir, "name": s.name, "crc": s.crc, "size": fmt.Sprint(len(s.binary)),
		"chunk": fmt.Sprint(chunksAtOnce * uploadChunk), "patience": fmt.Sprintf("%.1f", chunksAtOnce*s.connect.Seconds()),
		"arch": platform(), "marker": s.marker, "heartbeat": s.heartbeat.String(),
	} {
		fmt.Fprintf(&script, "%s=%s\n", name, quote(value))
	}
	return script.String() + bootstrap
}

func (s *session) upload(stdin io.Writer, moved func()) {
	for chunk := range slices.Chunk(s.binary, uploadChunk) {
		if _, err := stdin.Write(chunk); err != nil {
			return
		}
		moved()
	}
}

func (s *session) sweep(ctx context.Context, binary string) error {
	done := make(chan error, 1)
	go func() {
		// The file is opened before it is judged, so it cannot be swapped afterwards.
		command, err := s.run(ctx, fmt.Sprintf(`exec 9<%s && [[ -O /dev/fd/9 ]] && exec /dev/fd/9 %s %s`, quote(binary), self.Sweep, s.marker))
		if err == nil {
			var printed bytes.Buffer
			_, _ = printed.ReadFrom(command.Stderr)
			err = withOutput(command.Wait(), printed.String())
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

// cksum is the CRC that the program of that name prints. It is Ethernet's with
// the bits in the other order, over the data and then its length.
func cksum(data []byte) uint32 {
	reversed := make([]byte, len(data), len(data)+8)
	for i, b := range data {
		reversed[i] = bits.Reverse8(b)
	}
	for length := len(data); length > 0; length >>= 8 {
		reversed = append(reversed, bits.Reverse8(byte(length)))
	}
	return bits.Reverse32(crc32.Update(math.MaxUint32, crc32.IEEETable, reversed))
}

// platform is what `uname -sm` prints where this binary runs.
func platform() string {
	return "Linux " + strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(runtime.GOARCH)
}

// quote makes any text one word for bash.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
