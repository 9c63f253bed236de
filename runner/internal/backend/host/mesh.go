package host

import (
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/backend"
	"muster/runner/internal/progress"
)

// A mesh connects pairs of ranks when they first talk: the lower rank dials.
// The runner's deadlines bound its waits, by ending the process.
type mesh struct {
	rank, ranks int
	tracker     *progress.Tracker
	listener    net.Listener
	rendezvous  backend.Rendezvous
	accepted    chan link
	// sockets are bare descriptors, by peer. Polling them from the rank's own
	// thread saves a goroutine switch on every transfer.
	sockets map[int]int
	polls   [2]unix.PollFd
}

type link struct {
	peer int
	conn net.Conn
}

func listen(options backend.Options, tracker *progress.Tracker) (*mesh, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(options.DataAddress, "0"))
	if err != nil {
		return nil, fmt.Errorf("%w; set the node's data_ip to one of its own addresses", err)
	}
	return &mesh{
		rank: options.Rank, ranks: options.Ranks, tracker: tracker, listener: listener,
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
	const patience = time.Minute
	token := []byte(m.rendezvous.Token)
	greeting := make([]byte, len(token)+4)
	_ = conn.SetReadDeadline(time.Now().Add(patience))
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
	for len(out)+len(in) > 0 {
		before := len(out) + len(in)
		polls := m.polls[:0]
		if len(out) > 0 {
			n, err := unix.Write(outFD, out)
			if fatal(err) {
				return fmt.Errorf("%w: sending to rank %d: %w", backend.ErrPeer, to, err)
			}
			out, polls = out[max(n, 0):], append(polls, unix.PollFd{Fd: int32(outFD), Events: unix.POLLOUT})
		}
		if len(in) > 0 {
			n, err := unix.Read(inFD, in)
			if n == 0 && err == nil {
				err = io.ErrUnexpectedEOF
			}
			if fatal(err) {
				return fmt.Errorf("%w: receiving from rank %d: %w", backend.ErrPeer, from, err)
			}
			in, polls = in[max(n, 0):], append(polls, unix.PollFd{Fd: int32(inFD), Events: unix.POLLIN})
		}
		if len(out)+len(in) < before {
			m.tracker.Tick()
		} else if _, err := unix.Poll(polls, -1); fatal(err) {
			return fmt.Errorf("poll: %w", err)
		}
	}
	m.tracker.SetWaiting(false)
	return nil
}

func fatal(err error) bool {
	return err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR)
}

// Close implements [backend.Backend].
func (m *mesh) Close() error {
	err := m.listener.Close()
	for _, fd := range m.sockets {
		err = errors.Join(err, unix.Close(fd))
	}
	return err
}
