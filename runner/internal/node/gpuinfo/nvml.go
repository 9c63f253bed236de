package gpuinfo

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"muster/runner/internal/node/dl"
)

// nvmlVariable names the very file to load.
const nvmlVariable = "MUSTER_NVML_LIBRARY"

// An nvmlResult is an nvmlReturn_t.
type nvmlResult int32

const (
	nvmlSuccess          nvmlResult = 0
	nvmlInsufficientSize nvmlResult = 7
	nvmlFunctionNotFound nvmlResult = 13
	nvmlCorruptInfoROM   nvmlResult = 14
	nvmlGPULost          nvmlResult = 15
	nvmlResetRequired    nvmlResult = 16
	nvmlVersionMismatch  nvmlResult = 18
)

type nvmlError struct {
	result nvmlResult
	text   string
}

func (e *nvmlError) Error() string { return fmt.Sprintf("%s (NVML error %d)", e.text, e.result) }

// isFault reports whether the error is the GPU's or its driver's, whoever asks.
func (e *nvmlError) isFault() bool {
	return e.result == nvmlGPULost || e.result == nvmlResetRequired || e.result == nvmlVersionMismatch
}

// nvml is NVIDIA's management library. Each function is looked up when it is called, since older drivers lack some.
type nvml struct {
	library *dl.Library
}

func loadNVML() func() (*nvml, error) {
	return sync.OnceValues(func() (*nvml, error) {
		search := dl.Search{
			Soname: "libnvidia-ml.so.1", ExactVariable: nvmlVariable,
			HomeVariables: []string{"CUDA_HOME"}, Prefixes: []string{"/usr/local/nvidia"},
		}
		library, err := search.Open()
		if err != nil {
			return nil, err
		}
		n := &nvml{library}
		return n, n.errorOf(n.call("nvmlInit_v2"))
	})
}

// call passes integers, and pointers that the caller has converted in the call itself.
// The directive keeps what those point to alive and in place until the function has returned.
//
//go:uintptrescapes
func (n *nvml) call(name string, args ...uintptr) nvmlResult {
	symbol := n.library.Optional(name)
	if !symbol.Exists() {
		return nvmlFunctionNotFound
	}
	result, _, _ := purego.SyscallN(symbol.Address, args...)
	runtime.KeepAlive(args)
	return nvmlResult(result)
}

func (n *nvml) errorOf(result nvmlResult) error {
	if result == nvmlSuccess {
		return nil
	}
	err := &nvmlError{result: result, text: "unknown error"}
	var errorString func(result nvmlResult) string
	if dl.Bind(&errorString, n.library.Optional("nvmlErrorString")) {
		err.text = errorString(result)
	}
	return err
}

func (n *nvml) open(busID string) (Device, error) {
	device := &nvidiaDevice{library: n}
	name := append([]byte(busID), 0)
	result := n.call("nvmlDeviceGetHandleByPciBusId_v2", uintptr(unsafe.Pointer(&name[0])), uintptr(unsafe.Pointer(&device.handle)))
	if result != nvmlSuccess {
		return nil, n.errorOf(result)
	}
	return device, nil
}

// list returns the GPUs that tell their bus id.
func (n *nvml) list() []GPU {
	const pciInfoBytes, busIDOffset = 68, 36
	var count uint32
	n.call("nvmlDeviceGetCount_v2", uintptr(unsafe.Pointer(&count)))
	var gpus []GPU
	for index := range uintptr(count) {
		device := &nvidiaDevice{library: n}
		if n.call("nvmlDeviceGetHandleByIndex_v2", index, uintptr(unsafe.Pointer(&device.handle))) != nvmlSuccess {
			continue
		}
		var info [pciInfoBytes]byte
		if fill(device, "nvmlDeviceGetPciInfo_v3", &info) {
			gpus = append(gpus, GPU{BusID: normalBusID(unix.ByteSliceToString(info[busIDOffset:])), Device: device})
		}
	}
	return gpus
}

// nvmlText is large enough for every name and version.
type nvmlText [96]byte

func (t *nvmlText) String() string { return unix.ByteSliceToString(t[:]) }

func (n *nvml) versions() (driver, cuda string) {
	var text nvmlText
	n.call("nvmlSystemGetDriverVersion", uintptr(unsafe.Pointer(&text)), uintptr(len(text)))
	var version int32
	if n.call("nvmlSystemGetCudaDriverVersion_v2", uintptr(unsafe.Pointer(&version))) == nvmlSuccess {
		cuda = fmt.Sprintf("%d.%d", version/1000, version%1000/10)
	}
	return text.String(), cuda
}

// fill calls a function that takes a device and a pointer, and reports whether it has worked.
func fill[T any](d *nvidiaDevice, name string, out *T) bool {
	return d.library.call(name, d.handle, uintptr(unsafe.Pointer(out))) == nvmlSuccess
}

func (d *nvidiaDevice) text(name string) string {
	var text nvmlText
	if d.library.call(name, d.handle, uintptr(unsafe.Pointer(&text)), uintptr(len(text))) != nvmlSuccess {
		return ""
	}
	return text.String()
}

// number calls a function that takes a device, some integers and then a pointer
// to its result. A result of 32 bits fills the low half, since the CPUs are little-endian.
func (d *nvidiaDevice) number(name string, selectors ...uintptr) *uint64 {
	value := new(uint64)
	var pinner runtime.Pinner
	pinner.Pin(value)
	defer pinner.Unpin()
	args := append(append([]uintptr{d.handle}, selectors...), uintptr(unsafe.Pointer(value)))
	if d.library.call(name, args...) != nvmlSuccess {
		return nil
	}
	return value
}

// mode calls a function that gives the present mode and that after the next reset.
func (d *nvidiaDevice) mode(name string) *bool {
	var now, pending uint32
	if d.library.call(name, d.handle, uintptr(unsafe.Pointer(&now)), uintptr(unsafe.Pointer(&pending))) != nvmlSuccess {
		return nil
	}
	return new(now != 0)
}

// A field is an nvmlFieldValue_t.
type field struct {
	id, scope uint32
	_         [2]int64
	valueType uint32
	result    nvmlResult
	value     uint64
}

// sum reads fields in each of the scopes from 0 up, and adds those that the GPU has.
func (d *nvidiaDevice) sum(scopes int, ids ...uint32) (total *uint64) {
	const unsignedInt, unsignedLong, unsignedLongLong = 1, 2, 3
	var fields []field
	for _, id := range ids {
		for scope := range uint32(scopes) {
			fields = append(fields, field{id: id, scope: scope, result: nvmlFunctionNotFound})
		}
	}
	if len(fields) == 0 {
		return nil
	}
	d.library.call("nvmlDeviceGetFieldValues", d.handle, uintptr(len(fields)), uintptr(unsafe.Pointer(&fields[0])))
	for _, f := range fields {
		if f.result != nvmlSuccess {
			continue
		}
		if total == nil {
			total = new(uint64)
		}
		switch f.valueType {
		case unsignedInt:
			*total += uint64(uint32(f.value))
		case unsignedLong, unsignedLongLong:
			*total += f.value
		default:
			return nil
		}
	}
	return total
}
