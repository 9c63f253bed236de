// Package verbs drives RDMA devices through libibverbs: ports, registered memory and reliable connections.
//
// A goroutine must be locked to its thread while it uses a [Port], since errors are read from C's errno.
package verbs

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"muster/runner/internal/node/dl"
)

// LibraryVariable names a file to load in place of libibverbs.so.1.
const LibraryVariable = "MUSTER_VERBS_LIBRARY"

// A Library is libibverbs.
type Library struct {
	listDevices    func(count *int32) *uintptr
	freeDevices    func(list *uintptr)
	deviceName     func(device uintptr) string
	openDevice     func(device uintptr) *context
	queryDevice    func(*context, *deviceAttributes) int32
	queryPort      func(*context, uint8, *portAttributes) int32
	allocateDomain func(*context) uintptr
	register       func(domain, address, bytes uintptr, access int32) *memoryRegion
	createQueue    func(c *context, entries int32, tag, channel uintptr, vector int32) uintptr
	destroyQueue   func(queue uintptr) int32
	createPair     func(domain uintptr, attributes *initAttributes) *queuePair
	modifyPair     func(pair *queuePair, attributes *pairAttributes, mask int32) int32
	destroyPair    func(*queuePair) int32
	statusText     func(status int32) string
	errno          func() *int32

	// Older releases lack these two.
	registerAt     func(domain, address, bytes, iova uintptr, access uint32) *memoryRegion
	registerDMABuf func(domain uintptr, offset uint64, bytes, iova uintptr, fd, access int32) *memoryRegion
}

// Load opens the library.
func Load() (*Library, error) {
	library, err := dl.Search{Soname: "libibverbs.so.1", ExactVariable: LibraryVariable}.Open()
	if errors.Is(err, dl.ErrNotFound) {
		return nil, fmt.Errorf("libibverbs was %w; install rdma-core and the NIC's provider, or correct $%s", dl.ErrNotFound, LibraryVariable)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load libibverbs: %w", err)
	}
	l := &Library{}
	dl.Bind(&l.listDevices, library.Required("ibv_get_device_list"))
	dl.Bind(&l.freeDevices, library.Required("ibv_free_device_list"))
	dl.Bind(&l.deviceName, library.Required("ibv_get_device_name"))
	dl.Bind(&l.openDevice, library.Required("ibv_open_device"))
	dl.Bind(&l.queryDevice, library.Required("ibv_query_device"))
	dl.Bind(&l.queryPort, library.Required("ibv_query_port"))
	dl.Bind(&l.allocateDomain, library.Required("ibv_alloc_pd"))
	dl.Bind(&l.register, library.Required("ibv_reg_mr"))
	dl.Bind(&l.createQueue, library.Required("ibv_create_cq"))
	dl.Bind(&l.destroyQueue, library.Required("ibv_destroy_cq"))
	dl.Bind(&l.createPair, library.Required("ibv_create_qp"))
	dl.Bind(&l.modifyPair, library.Required("ibv_modify_qp"))
	dl.Bind(&l.destroyPair, library.Required("ibv_destroy_qp"))
	dl.Bind(&l.statusText, library.Required("ibv_wc_status_str"))
	dl.Bind(&l.errno, library.Required("__errno_location"))
	dl.Bind(&l.registerAt, library.Optional("ibv_reg_mr_iova2"))
	dl.Bind(&l.registerDMABuf, library.Optional("ibv_reg_dmabuf_mr"))
	return l, library.Complete()
}

// lastError is for a call that has returned NULL.
func (l *Library) lastError(doing string) error {
	return fmt.Errorf("%s: %w", doing, syscall.Errno(*l.errno()))
}

// errorOf is for a call that returns an errno. Some providers negate it.
func errorOf(doing string, code int32) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, syscall.Errno(max(code, -code)))
}

// A Port is an open port of a device, with a protection domain. It stays open for the life of the process.
type Port struct {
	// LID is the port's address on InfiniBand, and MTU its largest payload in bytes.
	LID uint16
	MTU int
	// Reads is how many RDMA reads a queue pair can both have in flight and serve.
	Reads int

	library *Library
	context *context
	domain  uintptr
	number  uint8
}

// Open opens a port of the device with a name such as mlx5_0.
func (l *Library) Open(device string, port int) (*Port, error) {
	var count int32
	list := l.listDevices(&count)
	if list == nil {
		return nil, l.lastError("listing the RDMA devices")
	}
	defer l.freeDevices(list)
	for _, handle := range unsafe.Slice(list, count) {
		if l.deviceName(handle) == device {
			return l.open(handle, uint8(port))
		}
	}
	return nil, fmt.Errorf("libibverbs does not list %s; install the NIC's provider, or give the container /dev/infiniband", device)
}

func (l *Library) open(device uintptr, number uint8) (*Port, error) {
	p := &Port{library: l, number: number, context: l.openDevice(device)}
	if p.context == nil {
		return nil, l.lastError("opening the device")
	}
	var limits deviceAttributes
	var port portAttributes
	err := errors.Join(
		errorOf("querying the device", l.queryDevice(p.context, &limits)),
		errorOf("querying the port", l.queryPort(p.context, number, &port)))
	if err != nil {
		return nil, err
	}
	const active, mostReads = 4, 255
	if port.state != active {
		return nil, errors.New("the port is not active")
	}
	p.LID = port.lid
	p.MTU = 128 << port.activeMTU
	p.Reads = int(min(limits.maxReadsServed, limits.maxReadsInFlight, mostReads))
	p.domain = l.allocateDomain(p.context)
	if p.domain == 0 {
		return nil, l.lastError("allocating a protection domain")
	}
	return p, nil
}

// Keys give access to registered memory, which stays registered for the life of the process.
type Keys struct{ Local, Remote uint32 }

const (
	localWrite      = 1
	remoteAccess    = 2 | 4
	relaxedOrdering = 1 << 20
)

// Register lets the port and its peers read and write host memory, or GPU memory through a peer-memory module.
func (p *Port) Register(address uintptr, bytes int) (Keys, error) {
	l := p.library
	if l.registerAt == nil {
		return p.keysOf(l.register(p.domain, address, uintptr(bytes), localWrite|remoteAccess))
	}
	return p.keysOf(l.registerAt(p.domain, address, uintptr(bytes), address, localWrite|remoteAccess|relaxedOrdering))
}

// RegisterDMABuf is Register for memory that a GPU's driver has exported.
func (p *Port) RegisterDMABuf(fd int, offset uint64, address uintptr, bytes int) (Keys, error) {
	l := p.library
	if l.registerDMABuf == nil {
		return Keys{}, errors.New("libibverbs is older than release 34, which added dma-buf")
	}
	return p.keysOf(l.registerDMABuf(p.domain, offset, uintptr(bytes), address, int32(fd), localWrite|remoteAccess|relaxedOrdering))
}

func (p *Port) keysOf(region *memoryRegion) (Keys, error) {
	if region == nil {
		return Keys{}, p.library.lastError("registering memory")
	}
	return Keys{Local: region.localKey, Remote: region.remoteKey}, nil
}
