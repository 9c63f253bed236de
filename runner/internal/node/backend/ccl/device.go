package ccl

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// Results that mean the same in HIP and CUDA.
const (
	deviceOutOfMemory = 2
	deviceNotReady    = 600
)

// deviceAPI is HIP or the CUDA driver.
type deviceAPI struct {
	initialize   func(flags uint32) int32
	apiVersion   func(version *int32) int32
	getCount     func(count *int32) int32
	get          func(device *int32, ordinal int32) int32
	getName      func(name *byte, length, device int32) int32
	getBusID     func(id *byte, length, device int32) int32
	getUUID      func(uuid *[16]byte, device int32) int32 // may be nil
	memoryInfo   func(free, total *uint64) int32
	allocate     func(address *uintptr, bytes uintptr) int32
	free         func(address uintptr) int32
	allocateHost func(address **byte, bytes uintptr, flags uint32) int32
	upload       func(dst uintptr, src *byte, bytes, stream uintptr) int32
	download     func(dst *byte, src, bytes, stream uintptr) int32
	createStream func(stream *uintptr, flags uint32) int32
	createEvent  func(event *uintptr, flags uint32) int32
	elapsedTime  func(milliseconds *float32, from, to uintptr) int32
	loadModule   func(module *uintptr, image *byte) int32
	getFunction  func(function *uintptr, module uintptr, name string) int32

	graphAPI
	launchKernel, queryStream, recordEvent, queryEvent symbol

	// Bound by the vendor.
	errorText    func(code int32) string
	makeCurrent  func(device int32) int32
	architecture func(device int32) string
}

// A device is one GPU with one stream.
type device struct {
	deviceAPI
	vendor  vendor
	library *sharedObject
	tracker *rankstate.Tracker
	count   int

	stream     uintptr
	streamDone fastCall
	// marks is a ring of events; those from reached up to recorded are pending.
	marks             [64]mark
	reached, recorded int
	// watched report the communicators' asynchronous errors.
	watched []func() error
	// rest, if set, is slept between polls.
	rest time.Duration
}

type mark struct{ record, done fastCall }

func bindDevice(v vendor, library *sharedObject) (*device, error) {
	d := &device{vendor: v, library: library}
	// The CUDA names with _v2 are the ones that its headers map the plain names to.
	need := func(hip, cuda string) symbol { return library.required(v.pick(hip, cuda)) }
	bind(&d.initialize, need("hipInit", "cuInit"))
	bind(&d.apiVersion, need("hipRuntimeGetVersion", "cuDriverGetVersion"))
	bind(&d.getCount, need("hipGetDeviceCount", "cuDeviceGetCount"))
	bind(&d.get, need("hipDeviceGet", "cuDeviceGet"))
	bind(&d.getName, need("hipDeviceGetName", "cuDeviceGetName"))
	bind(&d.getBusID, need("hipDeviceGetPCIBusId", "cuDeviceGetPCIBusId"))
	bind(&d.getUUID, library.optional(v.pick("hipDeviceGetUuid", "cuDeviceGetUuid_v2")))
	bind(&d.memoryInfo, need("hipMemGetInfo", "cuMemGetInfo_v2"))
	bind(&d.allocate, need("hipMalloc", "cuMemAlloc_v2"))
	bind(&d.free, need("hipFree", "cuMemFree_v2"))
	bind(&d.allocateHost, need("hipHostMalloc", "cuMemHostAlloc"))
	bind(&d.upload, need("hipMemcpyHtoDAsync", "cuMemcpyHtoDAsync_v2"))
	bind(&d.download, need("hipMemcpyDtoHAsync", "cuMemcpyDtoHAsync_v2"))
	bind(&d.createStream, need("hipStreamCreateWithFlags", "cuStreamCreate"))
	bind(&d.createEvent, need("hipEventCreateWithFlags", "cuEventCreate"))
	bind(&d.loadModule, need("hipModuleLoadData", "cuModuleLoadData"))
	bind(&d.getFunction, need("hipModuleGetFunction", "cuModuleGetFunction"))
	d.launchKernel = need("hipModuleLaunchKernel", "cuLaunchKernel")
	d.queryStream = need("hipStreamQuery", "cuStreamQuery")
	d.recordEvent = need("hipEventRecord", "cuEventRecord")
	d.queryEvent = need("hipEventQuery", "cuEventQuery")
	bind(&d.elapsedTime, need("hipEventElapsedTime", "cuEventElapsedTime"))
	d.bindGraphs(need)
	v.bindOwn(d)
	return d, library.complete()
}

func (d *device) check(doing string, code int32) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s (%s error %d)", doing, d.errorText(code), d.vendor.pick("HIP", "CUDA"), code)
}

func (d *device) discover() error {
	var count int32
	if err := d.check("starting the driver", d.initialize(0)); err != nil {
		return err
	}
	if err := d.check("counting the GPUs", d.getCount(&count)); err != nil {
		return err
	}
	if d.count = int(count); count == 0 {
		return errors.New("the driver lists none")
	}
	return nil
}

func (d *device) driverVersion() string {
	var code int32
	d.apiVersion(&code)
	version := d.vendor.pick(
		fmt.Sprintf("HIP %d.%d.%d", code/10_000_000, code/100_000%100, code%100_000),
		fmt.Sprintf("CUDA %d.%d", code/1000, code%1000/10))
	if module, err := os.ReadFile("/sys/module/" + d.vendor.kernelModule + "/version"); err == nil {
		version = fmt.Sprintf("%s %s, %s", d.vendor.kernelModule, strings.TrimSpace(string(module)), version)
	}
	return version
}

// open makes a GPU current on this thread, and describes it.
func (d *device) open(ordinal int) (*schemas.GPU, error) {
	const nonBlocking, untimed = 1, 2
	var handle int32
	if err := d.check("finding the GPU", d.get(&handle, int32(ordinal))); err != nil {
		return nil, err
	}
	if err := d.check("selecting the GPU", d.makeCurrent(handle)); err != nil {
		return nil, err
	}
	if err := d.check("creating a stream", d.createStream(&d.stream, nonBlocking)); err != nil {
		return nil, err
	}
	d.streamDone = d.queryStream.with(d.stream)
	for i := range d.marks {
		var event uintptr
		if err := d.check("creating an event", d.createEvent(&event, untimed)); err != nil {
			return nil, err
		}
		d.marks[i] = mark{d.recordEvent.with(event, d.stream), d.queryEvent.with(event)}
	}
	return d.describe(handle)
}

func (d *device) describe(handle int32) (*schemas.GPU, error) {
	var name, busID [256]byte
	var free, total uint64
	err := errors.Join(
		d.check("reading the GPU's name", d.getName(&name[0], int32(len(name)), handle)),
		d.check("reading the GPU's bus id", d.getBusID(&busID[0], int32(len(busID)), handle)),
		d.check("reading the GPU's free memory", d.memoryInfo(&free, &total)))
	gpu := &schemas.GPU{
		Model: unix.ByteSliceToString(name[:]), Arch: d.architecture(handle), BusID: strings.ToLower(unix.ByteSliceToString(busID[:])),
		MemoryBytes: schemas.Size(total), FreeBytes: schemas.Size(free),
	}
	if uuid := new([16]byte); d.getUUID != nil && d.getUUID(uuid, handle) == 0 {
		gpu.UUID = hex.EncodeToString(uuid[:])
	}
	return gpu, err
}

func (d *device) mark() error {
	for d.recorded-d.reached == len(d.marks) {
		d.tracker.SetWaiting(true)
		if err := d.poll(); err != nil {
			return err
		}
	}
	d.tracker.SetWaiting(false)
	d.recorded++
	return d.check("recording an event", d.marks[(d.recorded-1)%len(d.marks)].record.run())
}

// wait polls, because a blocking wait would never notice that the communicator has failed.
func (d *device) wait() error {
	for {
		if code := d.streamDone.run(); code != deviceNotReady {
			d.reached = d.recorded
			return d.check("waiting for the GPU", code)
		}
		if err := d.poll(); err != nil {
			return err
		}
	}
}

func (d *device) poll() error {
	if d.reached < d.recorded {
		if code := d.marks[d.reached%len(d.marks)].done.run(); code != deviceNotReady {
			d.reached++
			d.tracker.Tick()
			return d.check("waiting for the GPU", code)
		}
	}
	// The library's proxy threads may need this CPU.
	if d.rest > 0 {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(d.rest))), nil)
	} else {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	for _, failed := range d.watched {
		if err := failed(); err != nil {
			return err
		}
	}
	return nil
}
