package host

import (
	"errors"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/rankstate"
)

// A thread has a listener and connections of its own.
type threadComm struct {
	*mesh
	// pending is left to Wait, where the threads run side by side.
	pending func() error
}

// NewThreadComm implements [backend.MultiComm].
func (b *Backend) NewThreadComm() (backend.ThreadComm, error) {
	mesh, err := listen(b.options, new(rankstate.Tracker))
	if err != nil {
		return nil, err
	}
	return &threadComm{mesh: mesh}, nil
}

// Concurrent implements [backend.MultiComm].
func (*Backend) Concurrent() bool { return true }

// CannotRegister implements [backend.MultiComm].
func (*Backend) CannotRegister() error { return errors.New("the host backend registers no memory") }

func (l *threadComm) Contact() ([]byte, error) { return []byte(l.listener.Addr().String()), nil }

func (*threadComm) Allocate(bytes int, _ bool) (*backend.Buffer, error) {
	return backend.HostBuffer(bytes)
}

func (l *threadComm) Exchange(out *backend.Buffer, to int, in *backend.Buffer, from, bytes int) error {
	l.pending = func() error { return l.exchange(to, out.Bytes[:bytes], from, in.Bytes[:bytes]) }
	return nil
}

func (l *threadComm) Wait() error { return l.pending() }
