package host

import (
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/rankstate"
)

// A mesh connects pairs of ranks when they first talk: the lower rank dials.
// The runner's deadlines bound its waits, by ending the process.
type mesh struct {
	rank, ranks int
	tracker     *rankstate.Tracker
	listener    net.Listener
	rendezvous  backend.Rendezvous
	accepted    chan link
	// sockets are bare descriptors, by peer. Polling them from the rank's own
	// thread saves a goroutine switch on every transfer.
	sockets map[int]int
	polls   [2]unix.PollFd
	// spins is how often to try again before sleeping, which costs a wake-up.
	// Yielding in between would cost a whole time slice on a busy machine.
	spins int
	// What is left of a local copy.
	copyTo, copyFrom []byte
}

type link struct {
	peer int
	conn net.Conn
}

func listen(options backend.Options, tracker *rankstate.Tracker) (*mesh, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(options.DataAddress, "0"))
	if err != nil {
		return nil, fmt.Errorf("%w; set the node's data_ip to one of its own addresses", err)
	}
	spins := 200
	if options.Ranks > runtime.NumCPU() {
		spins = 0 // the ranks may share this machine, and need the CPU
	}
	return &mesh{
		spins: spins,
		rank:  options.Rank, ranks: options.Ranks, tracker: tracker, listener: listener,
		accepted: make(chan link, options.Ranks), sockets: map[int]int{},
	}, nil
}

// Join implements [backend.Backend].
func (m *mesh) Join(rendezvous backend.Rendezvous) error {
	if len(rendezvous.Contacts) != m.ranks {
		return fmt.Errorf("got the addresses of %d ranks, not %d", len(rendezvous.Contacts), m.ranks)
	}
	m.rendezvous = rendezvous
	go func() {
		for {
			conn, err := m.listener.Accept()
			if err != nil {
				return
			}
			go m.admit(conn)
		}
	}()
	return nil
}

// admit takes a peer that opens with the run's token and its rank.
func (m *mesh) admit(conn net.Conn) {
	const timeout = time.Minute
	token := []byte(m.rendezvous.Token)
	greeting := make([]byte, len(token)+4)
	_ = conn.SetReadDeadline(time.Now().Add(timeout))
	if _, err := io.ReadFull(conn, greeting); err != nil || subtle.ConstantTimeCompare(greeting[:len(token)], token) != 1 {
		_ = conn.Close()
		return
	}
	m.accepted <- link{int(binary.LittleEndian.Uint32(greeting[len(token):])), conn}
}

func (m *mesh) dial(peer int) (link, error) {
	conn, err := net.Dial("tcp", string(m.rendezvous.Contacts[peer]))
	if err == nil {
		_, err = conn.Write(binary.LittleEndian.AppendUint32([]byte(m.rendezvous.Token), uint32(m.rank)))
	}
	if err != nil {
		return link{}, fmt.Errorf("%w: connecting to rank %d: %w", backend.ErrPeer, peer, err)
	}
	return link{peer, conn}, nil
}

func (m *mesh) socket(peer int) (int, error) {
	for {
		if fd, ok := m.sockets[peer]; ok {
			return fd, nil
		}
		var next link
		var err error
		if m.rank < peer {
			next, err = m.dial(peer)
		} else {
			next = <-m.accepted
		}
		if err == nil {
			m.sockets[next.peer], err = detach(next.conn.(*net.TCPConn))
		}
		if err != nil {
			return 0, err
		}
	}
}

// detach takes a connection's non-blocking socket away from Go's poller.
func detach(conn *net.TCPConn) (fd int, err error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}

// exchange sends out to one rank while it receives in from another. Either may be empty.
func (m *mesh) exchange(to int, out []byte, from int, in []byte) (err error) {
	m.tracker.SetWaiting(true)
	var outFD, inFD int
	if len(out) > 0 {
		if outFD, err = m.socket(to); err != nil {
			return err
		}
	}
	if len(in) > 0 {
		if inFD, err = m.socket(from); err != nil {
			return err
		}
	}
	for idle := 0; len(out)+len(in) > 0; idle++ {
		sent, err := transmit(unix.SYS_WRITE, outFD, out)
		if err != nil {
			return fmt.Errorf("%w: sending to rank %d: %w", backend.ErrPeer, to, err)
		}
		received, err := transmit(unix.SYS_READ, inFD, in)
		if err != nil {
			return fmt.Errorf("%w: receiving from rank %d: %w", backend.ErrPeer, from, err)
		}
		out, in = out[sent:], in[received:]
		switch {
		case sent+received > 0:
			m.copyOn(max(sent, received))
			m.tracker.Tick()
			idle = 0
		case idle >= m.spins:
			m.polls = [2]unix.PollFd{awaiting(outFD, unix.POLLOUT, out), awaiting(inFD, unix.POLLIN, in)}
			if _, err := unix.Poll(m.polls[:], -1); err != nil && !errors.Is(err, unix.EINTR) {
				return fmt.Errorf("poll: %w", err)
			}
		}
	}
	m.tracker.SetWaiting(false)
	return nil
}

// transmit reads or writes what it can without waiting. Doing both a little at a
// time keeps the bytes in the cache while they are in the kernel.
func transmit(call uintptr, fd int, data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	switch n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(min(len(data), segment))); {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.ErrUnexpectedEOF
	default:
		return int(n), nil
	}
}

func awaiting(fd int, event int16, data []byte) unix.PollFd {
	if len(data) == 0 {
		fd = -1 // which poll passes over
	}
	return unix.PollFd{Fd: int32(fd), Events: event}
}

// copyMeanwhile has the next exchanges make a local copy as they go, so that the
// link never waits for it. finishCopy does what they have left.
func (m *mesh) copyMeanwhile(dst, src []byte) {
	if len(src) > 0 && &dst[0] != &src[0] {
		m.copyTo, m.copyFrom = dst, src
	}
}

func (m *mesh) copyOn(bytes int) {
	n := copy(m.copyTo, m.copyFrom[:min(bytes, len(m.copyFrom))])
	m.copyTo, m.copyFrom = m.copyTo[n:], m.copyFrom[n:]
}

func (m *mesh) finishCopy() { m.copyOn(len(m.copyFrom)) }

// Close implements [backend.Backend].
func (m *mesh) Close() error {
	err := m.listener.Close()
	for _, fd := range m.sockets {
		err = errors.Join(err, unix.Close(fd))
	}
	return err
}
