// Package netplugin calls a net plugin of RCCL or NCCL, or one of their own transports, as those
// libraries do. It knows versions 8 to 12 of the interface. Its errors name the plugin's own functions.
package netplugin

import (
	"fmt"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/dl"
)

const (
	oldestVersion = 8
	newestVersion = 12
	// tablePrefix and a version make the name of the table that a plugin exports.
	tablePrefix = "ncclNetPlugin_v"
)

// A function is a slot of the table that a plugin exports. Slot 0 is its name.
type function int

const (
	fnInit function = iota + 1
	fnDevices
	fnGetProperties
	fnListen
	fnConnect
	fnAccept
	fnRegMr
	fnRegMrDmaBuf
	fnDeregMr
	fnIsend
	fnIrecv
	fnIflush
	fnTest
	fnCloseSend
	fnCloseRecv
	fnCloseListen
	fnGetDeviceMr
	fnIrecvConsumed
	fnMakeVDevice // from version 9
	fnFinalize    // from version 11

	// IB-CAST's inspection API is no part of any table.
	fnGetSchedState
	fnSetTokens
	fnSetSchedParms
)

func (f function) String() string {
	return [...]string{
		"", "init", "devices", "getProperties", "listen", "connect", "accept", "regMr", "regMrDmaBuf", "deregMr", "isend", "irecv",
		"iflush", "test", "closeSend", "closeRecv", "closeListen", "getDeviceMr", "irecvConsumed", "makeVDevice", "finalize",
		"ncclIbCastGetSchedState", "ncclIbCastSetTokens", "ncclIbCastSetSchedParms",
	}[f]
}

// A Plugin is a loaded file. It stays loaded for the life of the process.
type Plugin struct {
	Name    string
	Version int

	// exported is the plugin's own table, and table the latest copy of it.
	exported    unsafe.Pointer
	table       [fnSetSchedParms + 1]uintptr
	initialized bool
}

func open(path string) (*dl.Library, error) {
	// A plugin may print its log instead of passing it to the logger, as NCCL's own transports do.
	dl.LineBufferStdout()
	// These are the flags that the libraries use, so that a missing symbol shows here too.
	file, err := dl.Open(path, dl.Now)
	if err != nil {
		return nil, fmt.Errorf("cannot load the plugin: %w; plugin.path is a file on the nodes, and the env script must put what it needs in LD_LIBRARY_PATH", err)
	}
	return file, nil
}

// Load opens a plugin with a version of the interface, or for 0 the newest that it has.
func Load(path string, version int) (*Plugin, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}

	var exported []int
	for v := newestVersion; v > 0; v-- {
		table := file.Variable(fmt.Sprint(tablePrefix, v))
		if table == nil {
			continue
		}
		exported = append(exported, v)
		if v < oldestVersion || version != 0 && v != version {
			continue
		}
		p := &Plugin{Version: v, exported: table}
		p.readTable()
		for _, f := range ledgerFunctions() {
			// The loader also looks in what the plugin links to, and RCCL's functions would misread the plugin's comms.
			symbol := file.Optional(f.String())
			if symbol.Exists() && symbol.File() == fileAt(uintptr(table)) {
				p.table[f] = symbol.Address
			}
		}
		return p, nil
	}
	if exported == nil {
		return nil, fmt.Errorf("%s exports no ncclNetPlugin_v%d to _v%d; name a net plugin's file, or set plugin.builtin for a transport inside RCCL or NCCL", path, oldestVersion, newestVersion)
	}
	return nil, fmt.Errorf("%s exports the versions %v of ncclNetPlugin; muster drives %d to %d, or the one in plugin.version", path, exported, oldestVersion, newestVersion)
}

// readTable must also follow init. NVIDIA's plugin exports only a name and init, and there fills in the rest.
func (p *Plugin) readTable() {
	copy(p.table[:], unsafe.Slice((*uintptr)(p.exported), lastFunction(p.Version)+1))
	p.Name = unix.BytePtrToString(*(**byte)(p.exported))
}

func lastFunction(version int) function {
	switch {
	case version >= 11:
		return fnFinalize
	case version >= 9:
		return fnMakeVDevice
	default:
		return fnIrecvConsumed
	}
}

// CanFuse reports whether the plugin has makeVDevice.
func (p *Plugin) CanFuse() bool { return p.table[fnMakeVDevice] != 0 }

// A Caller makes the calls of one goroutine, which is locked to its thread. Another may ask which call it is in.
type Caller struct {
	*Plugin
	// context stands for a communicator, from version 11.
	context uintptr
	args    *arguments
	// position counts the calls begun, times 256, plus the function of one that has not returned.
	position atomic.Int64
}

// MaxGrouped is the most buffers that one receive or flush is given.
const MaxGrouped = 32

// arguments lie outside Go's heap, since a plugin may keep pointers to them.
type arguments struct {
	// First, so that it is aligned for the structure that it holds.
	properties [512]byte
	// schedulerState has room for far more than any known layout, since the function that fills it takes no size.
	schedulerState [64 << 10]byte
	tokens         [maxQueuePairs]int32

	out, deviceHandle             uintptr
	number, trafficClass          int32
	data, memory, profile, sizes  [MaxGrouped]uintptr
	intSizes, tags, reportedSizes [MaxGrouped]int32
	members                       [1 + 8]int32
}

func offHeap[T any]() (*T, error) {
	values, err := dl.OffHeap[T](1)
	if err != nil {
		return nil, err
	}
	return &values[0], nil
}

func address[T any](offHeap *T) uintptr { return uintptr(unsafe.Pointer(offHeap)) }

// NewCaller returns a caller that has yet to call Init.
func (p *Plugin) NewCaller() (*Caller, error) {
	args, err := offHeap[arguments]()
	if err != nil {
		return nil, err
	}
	const unset = -1
	args.trafficClass = unset
	return &Caller{Plugin: p, args: args}, nil
}

// Inside names the function that the caller is in, if any. call differs from one call to the next.
func (c *Caller) Inside() (name string, call int64) {
	position := c.position.Load()
	return function(position & 0xff).String(), position
}

const invalidArgument = 4

// A ResultError is a result other than success.
type ResultError struct {
	function function
	result   int32
	// warnings are those that the plugin logged during the call.
	warnings []string
}

func (e ResultError) Error() string {
	meaning := map[int32]string{
		1: "a GPU error", 2: "a system error", 3: "an internal error", invalidArgument: "an invalid argument", 5: "invalid usage", 6: "a remote error",
	}[e.result]
	if meaning != "" {
		meaning = " (" + meaning + ")"
	}
	text := fmt.Sprintf("the plugin's %v returned %d%s", e.function, e.result, meaning)
	if len(e.warnings) > 0 {
		text += " and warned: " + strings.Join(e.warnings, "; ")
	}
	return text
}

func missingFunctionError(f function) error {
	return fmt.Errorf("the plugin's table has a null pointer for the function `%v`", f)
}

// call zeroes args.out first: a request slot that holds 1 makes a receive's completion optional.
func (c *Caller) call(f function, args ...uintptr) error {
	if c.table[f] == 0 {
		return missingFunctionError(f)
	}
	c.args.out = 0
	earlierWarnings := logged.count.Load()
	begun := c.position.Load() + 0x100
	c.position.Store(begun | int64(f))
	result := dl.Symbol{Address: c.table[f]}.With(args...).Run()
	c.position.Store(begun)
	if result != 0 {
		return ResultError{f, result, logged.warningsSince(earlierWarnings, unix.Gettid())}
	}
	return nil
}

// Init starts the plugin, and from version 11 gives the caller a context with
// an id that its peer's has too. Callers must take turns.
func (c *Caller) Init(id uint64) error {
	defer c.readTable()
	logger, profiler := callbacks()
	if c.Version >= 11 {
		err := c.call(fnInit, address(&c.args.out), uintptr(id), address(&c.args.trafficClass), logger, profiler)
		c.context = c.args.out
		return err
	}
	if c.initialized {
		return nil
	}
	c.initialized = true
	return c.call(fnInit, logger, profiler) // Before version 10 there is no profiler, and C ignores it.
}

// Finalize gives the context back. Callers must take turns.
func (c *Caller) Finalize() error {
	if c.table[fnFinalize] == 0 {
		return nil
	}
	return c.call(fnFinalize, c.context)
}
