package stress

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// An endpoint is one thread's side of a plugin's connections.
type endpoint struct {
	*netplugin.Caller
	thread  int
	tracker *rankstate.Tracker
	// gpuComm allocates GPU memory. It is nil on the host backend.
	gpuComm backend.ThreadComm
	caseState
}

// A caseState is what an endpoint holds during one case.
type caseState struct {
	request    suite.Request
	device     schemas.PluginDevice
	rank, peer int

	listener, sender, receiver netplugin.Comm
	handle                     *netplugin.Handle
	persistent                 *registered

	serial int
	counts suite.Counts
	// noFlush is the plugin's refusal to flush memory that the library never would.
	noFlush error

	// The tests of the ledger have these two.
	ledger *netplugin.Ledger
	audit  audit
}

// await calls try until it is done. Whenever it has got further, the timeout starts anew.
func (e *endpoint) await(what func() string, try func() (done, further bool, err error)) error {
	const pollsBetweenRests, rest = 16, 20 * time.Microsecond
	for since, polls := time.Now(), 1; ; polls++ {
		done, further, err := try()
		switch {
		case done || err != nil:
			return err
		case further:
			e.tracker.Tick()
			since, polls = time.Now(), 0
		case polls%pollsBetweenRests != 0:
		case time.Since(since) > e.request.Timeout:
			return &Finding{Kind: schemas.FailureStall, Secondary: true, text: fmt.Sprintf("%s within %v (timeouts.progress)", what(), e.request.Timeout)}
		default:
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(rest))), nil)
		}
	}
}

// repeat calls connect or accept until it gives a comm.
func (e *endpoint) repeat(name string, comm *netplugin.Comm, attempt func() (netplugin.Comm, error)) error {
	return e.await(func() string { return "the plugin's " + name + " gave no connection" }, func() (done, further bool, err error) {
		if *comm == 0 {
			*comm, err = attempt()
		}
		return *comm != 0, false, err
	})
}

// tryEarly repeats a call for a moment while the peer is known to do nothing. A call that
// waits for the peer therefore blocks, which shows the plugin's fault.
func tryEarly(attempt func() (netplugin.Comm, error)) (comm netplugin.Comm, err error) {
	const tries, pause = 50, 2 * time.Millisecond
	for range tries {
		comm, err = attempt()
		if comm != 0 || err != nil {
			break
		}
		time.Sleep(pause)
	}
	return comm, err
}

func (e *endpoint) accept() (netplugin.Comm, error) { return e.Accept(e.listener) }

func (e *endpoint) listen() (contact []byte, err error) {
	e.listener, contact, err = e.Listen(e.device.Index)
	if err != nil || e.request.Test != schemas.TestConnect {
		return contact, err
	}
	comm, err := tryEarly(e.accept)
	if comm != 0 && err == nil {
		err = errors.New("the plugin's accept gave a connection before any was made")
	}
	return contact, err
}

func (e *endpoint) dial(contact []byte) (_ netplugin.Comm, err error) {
	if e.handle == nil {
		e.handle, err = netplugin.NewHandle(contact)
		if err != nil {
			return 0, err
		}
	}
	return e.Connect(e.device.Index, e.handle)
}

func (e *endpoint) connectBeforeAccept(contact []byte) (err error) {
	e.sender, err = tryEarly(func() (netplugin.Comm, error) { return e.dial(contact) })
	return err
}

// connect makes one way after the other, so that a plugin that blocks fails only the test for that.
func (e *endpoint) connect(contact []byte, outwardFirst bool) error {
	first := func() error {
		return e.repeat("connect", &e.sender, func() (netplugin.Comm, error) { return e.dial(contact) })
	}
	second := func() error { return e.repeat("accept", &e.receiver, e.accept) }
	if !outwardFirst {
		first, second = second, first
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

func (e *endpoint) close() error {
	if e.persistent != nil {
		if err := e.release(e.persistent); err != nil {
			return err
		}
	}
	err := e.Close(e.sender, e.receiver, e.listener)
	e.caseState = caseState{}
	return err
}

// registered is buffers that the sender and the receiver know.
type registered struct {
	buffers
	outMemory, inMemory netplugin.Registration
}

func (e *endpoint) register(bytes int) (r *registered, err error) {
	one := func(comm netplugin.Comm) (b *backend.Buffer, memory netplugin.Registration, err error) {
		if e.request.Memory == schemas.GPUMemory {
			b, err = e.gpuComm.Allocate(bytes, false)
		} else {
			b, err = backend.HostBuffer(bytes)
		}
		if err == nil {
			memory, err = e.Register(comm, e.device, b, e.request.Memory)
		}
		return b, memory, err
	}
	r = &registered{}
	r.out, r.outMemory, err = one(e.sender)
	if err == nil {
		r.in, r.inMemory, err = one(e.receiver)
	}
	return r, err
}

func (e *endpoint) release(r *registered) error {
	if err := cmp.Or(e.Deregister(e.sender, r.outMemory), e.Deregister(e.receiver, r.inMemory)); err != nil {
		return err
	}
	return r.free()
}
