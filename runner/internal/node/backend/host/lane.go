package host

import (
	"errors"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/rankstate"
)

// A lane has a listener and connections of its own.
type lane struct {
	*mesh
	// pending is left to Wait, where the lanes run side by side.
	pending func() error
}

// NewLane implements [backend.Highway].
func (b *Backend) NewLane() (backend.Lane, error) {
	mesh, err := listen(b.options, new(rankstate.Tracker))
	if err != nil {
		return nil, err
	}
	return &lane{mesh: mesh}, nil
}

// Concurrent implements [backend.Highway].
func (*Backend) Concurrent() bool { return true }

// CannotRegister implements [backend.Highway].
func (*Backend) CannotRegister() error { return errors.New("the host backend registers no memory") }

func (l *lane) Contact() ([]byte, error) { return []byte(l.listener.Addr().String()), nil }

func (*lane) Allocate(bytes int, _ bool) (*backend.Buffer, error) { return backend.HostBuffer(bytes) }

func (l *lane) Exchange(out *backend.Buffer, to int, in *backend.Buffer, from, bytes int) error {
	l.pending = func() error { return l.exchange(to, out.Bytes[:bytes], from, in.Bytes[:bytes]) }
	return nil
}

func (l *lane) Wait() error { return l.pending() }
