package netplugin

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/backend"
	"muster/schemas"
)

// The plugin's own pointers. A Comm or Request of 0 means "not yet: call again"; a Registration of 0 is valid.
type (
	// A Comm is a listener, or one end of a one-way connection.
	Comm uintptr
	// A Request is a send, receive or flush under way.
	Request uintptr
	// A Registration is memory that a comm may use.
	Registration uintptr
)

// MaxRequests is how many receives a comm must take at once. It is known after Init.
//
// The interface asks for 32, though the library keeps at most 8 under way. NVIDIA's own plugin is still built for the 8
// that the interface used to ask for, and to fail it for that would fail healthy clusters.
func (p *Plugin) MaxRequests() int {
	if strings.HasPrefix(p.Name, "IBext") {
		return 8
	}
	return 32
}

const handleBytes = 128

// A Handle is a listener's address. A plugin keeps the state of a connect in it, so each has its own.
type Handle [8 * handleBytes]byte

// NewHandle returns a handle with a peer's content, if any. It is never freed.
func NewHandle(content []byte) (*Handle, error) {
	handle, err := offHeap[Handle]()
	if err == nil {
		setFence(handle[:], handleBytes)
		copy(handle[:handleBytes], content)
	}
	return handle, err
}

// inContext puts the context before the arguments, from version 11.
func (c *Caller) inContext(args ...uintptr) []uintptr {
	if c.Version >= 11 {
		return slices.Insert(args, 0, c.context)
	}
	return args
}

// Listen returns a listener, and the content of its handle.
func (c *Caller) Listen(device int) (Comm, []byte, error) {
	handle, err := NewHandle(nil)
	if err != nil {
		return 0, nil, err
	}
	err = c.call(fnListen, c.inContext(uintptr(device), address(handle), address(&c.args.out))...)
	switch {
	case err != nil:
	case c.args.out == 0:
		err = errors.New("the plugin's listen gave no comm")
	case !fenceHolds(handle[:], handleBytes):
		err = fmt.Errorf("the plugin's listen writes beyond the handle's %d bytes", handleBytes)
	}
	return Comm(c.args.out), handle[:handleBytes], err
}

// Connect takes a connection a step further.
func (c *Caller) Connect(device int, handle *Handle) (Comm, error) {
	c.args.deviceHandle = 0
	args := c.inContext(uintptr(device), address(handle), address(&c.args.out), address(&c.args.deviceHandle))
	if c.Version == 10 {
		args = slices.Insert(args, 1, address(&c.args.trafficClass))
	}
	err := c.call(fnConnect, args...)
	return Comm(c.args.out), err
}

// Accept takes a connection a step further.
func (c *Caller) Accept(listener Comm) (Comm, error) {
	c.args.deviceHandle = 0
	err := c.call(fnAccept, uintptr(listener), address(&c.args.out), address(&c.args.deviceHandle))
	return Comm(c.args.out), err
}

// Close closes those of a thread's comms that exist.
func (c *Caller) Close(sender, receiver, listener Comm) error {
	for i, comm := range []Comm{sender, receiver, listener} {
		if comm == 0 {
			continue
		}
		if err := c.call(fnCloseSend+function(i), uintptr(comm)); err != nil {
			return err
		}
	}
	return nil
}

// Register registers a whole buffer: a GPU's as a dma-buf where the device and the driver can, as the library does.
func (c *Caller) Register(comm Comm, device schemas.PluginDevice, buffer *backend.Buffer, memory schemas.Memory) (Registration, error) {
	f, args := fnRegMr, []uintptr{uintptr(comm), buffer.Address, uintptr(len(buffer.Bytes)), pointerHost}
	if memory == schemas.GPUMemory {
		args[3] = pointerGPU
	}
	if device.DMABuf && buffer.Export != nil && os.Getenv("NCCL_DMABUF_ENABLE") != "0" {
		if fd, offset, ok := buffer.Export(); ok {
			defer unix.Close(fd)
			f, args = fnRegMrDmaBuf, append(args, uintptr(offset), uintptr(fd))
		}
	}
	err := c.call(f, append(args, address(&c.args.out))...)
	return Registration(c.args.out), err
}

// Deregister ends a registration.
func (c *Caller) Deregister(comm Comm, memory Registration) error {
	return c.call(fnDeregMr, uintptr(comm), uintptr(memory))
}

// A Span is registered memory to send, receive into or flush.
type Span struct {
	Address    uintptr
	Bytes, Tag int
	Memory     Registration
}

// Send starts a send.
func (c *Caller) Send(comm Comm, s Span) (Request, error) {
	args := []uintptr{uintptr(comm), s.Address, uintptr(s.Bytes), uintptr(s.Tag), uintptr(s.Memory)}
	if c.Version >= 10 {
		args = append(args, 0) // the profiler's handle
	}
	err := c.call(fnIsend, append(args, address(&c.args.out))...)
	return Request(c.args.out), err
}

func (a *arguments) list(spans []Span) {
	for i, s := range spans {
		a.data[i] = s.Address
		a.memory[i] = uintptr(s.Memory)
		a.sizes[i] = uintptr(s.Bytes)
		a.intSizes[i] = int32(s.Bytes)
		a.tags[i] = int32(s.Tag)
	}
}

// Receive starts a receive of one message into each span.
func (c *Caller) Receive(comm Comm, spans []Span) (Request, error) {
	a := c.args
	a.list(spans)
	sizes := address(&a.sizes)
	if c.Version < 9 {
		sizes = address(&a.intSizes)
	}
	args := []uintptr{uintptr(comm), uintptr(len(spans)), address(&a.data), sizes, address(&a.tags), address(&a.memory)}
	if c.Version >= 10 {
		args = append(args, address(&a.profile))
	}
	err := c.call(fnIrecv, append(args, address(&a.out))...)
	return Request(a.out), err
}

// Flush makes received data visible. Here a request of 0 means that there is nothing to wait for.
func (c *Caller) Flush(comm Comm, spans []Span) (Request, error) {
	a := c.args
	a.list(spans)
	err := c.call(fnIflush, uintptr(comm), uintptr(len(spans)), address(&a.data), address(&a.intSizes), address(&a.memory), address(&a.out))
	return Request(a.out), err
}

// Test polls a request for so many messages, none for a flush. Their sizes are
// valid once it is done and until the next call; one that is not reported is -1.
func (c *Caller) Test(request Request, messages int) (done bool, sizes []int32, err error) {
	a := c.args
	a.number, sizes = 0, a.reportedSizes[:messages]
	var report uintptr
	for i := range sizes {
		sizes[i], report = -1, address(&a.reportedSizes)
	}
	err = c.call(fnTest, uintptr(request), address(&a.number), report)
	return a.number != 0, sizes, err
}

// Consumed tells a plugin that wants to know that a receive's data has been read.
func (c *Caller) Consumed(comm Comm, messages int, request Request) error {
	if c.table[fnIrecvConsumed] == 0 {
		return nil
	}
	return c.call(fnIrecvConsumed, uintptr(comm), uintptr(messages), uintptr(request))
}
