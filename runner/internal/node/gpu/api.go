package gpu

import (
	"fmt"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/dl"
)

// Results that mean the same in HIP and CUDA.
const (
	success       = 0
	outOfMemory   = 2
	noDevice      = 100
	invalidDevice = 101
	notReady      = 600
)

// api holds the calls of HIP or of the CUDA driver.
type api struct {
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
	beginCapture func(stream uintptr, mode int32) int32
	endCapture   func(stream uintptr, graph *uintptr) int32
	instantiate  func(executable *uintptr, graph uintptr, flags uint64) int32
	destroyExec  func(executable uintptr) int32
	destroyGraph func(graph uintptr) int32

	// These are made in timed code.
	launchKernel, launchGraph, queryStream, recordEvent, queryEvent dl.Symbol

	// The signatures of these differ between the vendors.
	errorText    func(code int32) string
	makeCurrent  func(device int32) int32
	architecture func(device int32) string
}

func bind(vendor Vendor, library *dl.Library) (*Runtime, error) {
	r := &Runtime{Vendor: vendor, Library: library}
	// CUDA's headers map the plain names to those with _v2. The plain symbols are an older ABI.
	need := func(hip, cuda string) dl.Symbol { return library.Required(vendor.Pick(hip, cuda)) }
	dl.Bind(&r.initialize, need("hipInit", "cuInit"))
	dl.Bind(&r.apiVersion, need("hipRuntimeGetVersion", "cuDriverGetVersion"))
	dl.Bind(&r.getCount, need("hipGetDeviceCount", "cuDeviceGetCount"))
	dl.Bind(&r.get, need("hipDeviceGet", "cuDeviceGet"))
	dl.Bind(&r.getName, need("hipDeviceGetName", "cuDeviceGetName"))
	dl.Bind(&r.getBusID, need("hipDeviceGetPCIBusId", "cuDeviceGetPCIBusId"))
	dl.Bind(&r.getUUID, library.Optional(vendor.Pick("hipDeviceGetUuid", "cuDeviceGetUuid_v2")))
	dl.Bind(&r.memoryInfo, need("hipMemGetInfo", "cuMemGetInfo_v2"))
	dl.Bind(&r.allocate, need("hipMalloc", "cuMemAlloc_v2"))
	dl.Bind(&r.free, need("hipFree", "cuMemFree_v2"))
	dl.Bind(&r.allocateHost, need("hipHostMalloc", "cuMemHostAlloc"))
	dl.Bind(&r.upload, need("hipMemcpyHtoDAsync", "cuMemcpyHtoDAsync_v2"))
	dl.Bind(&r.download, need("hipMemcpyDtoHAsync", "cuMemcpyDtoHAsync_v2"))
	dl.Bind(&r.createStream, need("hipStreamCreateWithFlags", "cuStreamCreate"))
	dl.Bind(&r.createEvent, need("hipEventCreateWithFlags", "cuEventCreate"))
	dl.Bind(&r.elapsedTime, need("hipEventElapsedTime", "cuEventElapsedTime"))
	dl.Bind(&r.loadModule, need("hipModuleLoadData", "cuModuleLoadData"))
	dl.Bind(&r.getFunction, need("hipModuleGetFunction", "cuModuleGetFunction"))
	dl.Bind(&r.beginCapture, need("hipStreamBeginCapture", "cuStreamBeginCapture_v2"))
	dl.Bind(&r.endCapture, need("hipStreamEndCapture", "cuStreamEndCapture"))
	dl.Bind(&r.instantiate, need("hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags"))
	dl.Bind(&r.destroyExec, need("hipGraphExecDestroy", "cuGraphExecDestroy"))
	dl.Bind(&r.destroyGraph, need("hipGraphDestroy", "cuGraphDestroy"))
	r.launchKernel = need("hipModuleLaunchKernel", "cuLaunchKernel")
	r.launchGraph = need("hipGraphLaunch", "cuGraphLaunch")
	r.queryStream = need("hipStreamQuery", "cuStreamQuery")
	r.recordEvent = need("hipEventRecord", "cuEventRecord")
	r.queryEvent = need("hipEventQuery", "cuEventQuery")
	if vendor == AMD {
		r.bindHIP(library)
	} else {
		r.bindCUDA(library)
	}
	return r, library.Complete()
}

func (a *api) bindHIP(library *dl.Library) {
	dl.Bind(&a.errorText, library.Required("hipGetErrorString"))
	dl.Bind(&a.makeCurrent, library.Required("hipSetDevice"))

	// Without the suffix the symbol fills the structure of ROCm 5.
	const propertiesBytes, archOffset = 1472, 1160
	var properties func(out *byte, device int32) int32
	dl.Bind(&properties, library.Optional("hipGetDevicePropertiesR0600"))
	a.architecture = func(device int32) string {
		out := make([]byte, propertiesBytes)
		if properties == nil || properties(&out[0], device) != success {
			return ""
		}
		return unix.ByteSliceToString(out[archOffset:])
	}
}

func (a *api) bindCUDA(library *dl.Library) {
	var (
		errorText  func(code int32, text **byte) int32
		retain     func(context *uintptr, device int32) int32
		setCurrent func(context uintptr) int32
		attribute  func(value *int32, attribute, device int32) int32
	)
	dl.Bind(&errorText, library.Required("cuGetErrorString"))
	dl.Bind(&retain, library.Required("cuDevicePrimaryCtxRetain"))
	dl.Bind(&setCurrent, library.Required("cuCtxSetCurrent"))
	dl.Bind(&attribute, library.Required("cuDeviceGetAttribute"))

	a.errorText = func(code int32) string {
		var text *byte
		errorText(code, &text)
		return unix.BytePtrToString(text)
	}
	a.makeCurrent = func(device int32) int32 {
		var context uintptr
		if code := retain(&context, device); code != success {
			return code
		}
		return setCurrent(context)
	}
	a.architecture = func(device int32) string {
		const capabilityMajor, capabilityMinor = 75, 76
		var major, minor int32
		attribute(&major, capabilityMajor, device)
		attribute(&minor, capabilityMinor, device)
		return fmt.Sprintf("sm_%d%d", major, minor)
	}
}
