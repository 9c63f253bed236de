package ccl

import (
	"fmt"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

// A vendor is all that differs between AMD's and NVIDIA's stacks.
type vendor struct {
	backend schemas.Backend
	// stem and soname name the collective library's file.
	stem, soname string
	// exactFile is the variable that names the very file to load.
	exactFile string
	// homes are variables, and prefixes are globs, for directories with a lib in them.
	homes, prefixes []string
	kernelModule    string

	// deviceLibrary opens the library that has the device calls.
	deviceLibrary func(collective *sharedObject) (*sharedObject, error)
	// pick chooses between the HIP and the CUDA name of a device call.
	pick func(hip, cuda string) string
	// bindOwn binds the device calls whose signatures differ.
	bindOwn func(*device)
	kernel  func(deviceLibrary *sharedObject, arch string) kernelImage
}

var vendors = []vendor{amd, nvidia}

var amd = vendor{
	backend: schemas.RCCL, stem: "librccl", soname: "librccl.so.1", exactFile: "MUSTER_RCCL_LIBRARY",
	homes:        []string{"RCCL_HOME", "ROCM_HOME", "ROCM_PATH"},
	prefixes:     []string{"/opt/rocm", "/opt/rocm/core-*", "/opt/rocm-*"},
	kernelModule: "amdgpu",
	// HIP is reached through RCCL, since a second copy would share no streams or memory with it.
	deviceLibrary: func(collective *sharedObject) (*sharedObject, error) { return collective, nil },
	pick:          func(hip, _ string) string { return hip },
	bindOwn:       bindHIP,
	kernel:        compileInChild,
}

var nvidia = vendor{
	backend: schemas.NCCL, stem: "libnccl", soname: "libnccl.so.2", exactFile: "MUSTER_NCCL_LIBRARY",
	homes:        []string{"NCCL_HOME", "CUDA_HOME"},
	prefixes:     []string{"/usr/local/cuda"},
	kernelModule: "nvidia",
	// NCCL links the CUDA runtime statically, so a node may have only the driver.
	deviceLibrary: func(*sharedObject) (*sharedObject, error) { return openShared("libcuda.so.1", 0) },
	pick:          func(_, cuda string) string { return cuda },
	bindOwn:       bindCUDA,
	kernel:        func(*sharedObject, string) kernelImage { return kernelImage{code: []byte(kernelPTX + "\x00")} },
}

// load opens the libraries, and fails unless they see a GPU.
func (v vendor) load() (*library, *device, error) {
	lineBufferStdout()
	file, err := v.find()
	if err != nil {
		return nil, nil, err
	}
	library, err := bindLibrary(file)
	if err != nil {
		return nil, nil, err
	}
	deviceFile, err := v.deviceLibrary(file)
	if err != nil {
		return nil, nil, fmt.Errorf("found %s, but not the GPU's driver: %w", file.path(), err)
	}
	device, err := bindDevice(v, deviceFile)
	if err != nil {
		return nil, nil, err
	}
	if err := device.discover(); err != nil {
		return nil, nil, fmt.Errorf("found %s, but no GPU: %w", file.path(), err)
	}
	return library, device, nil
}

func bindHIP(d *device) {
	bind(&d.errorText, d.library.required("hipGetErrorString"))
	bind(&d.makeCurrent, d.library.required("hipSetDevice"))

	// Without the suffix the symbol fills the structure of ROCm 5.
	const propertiesBytes, archOffset = 1472, 1160
	var properties func(out *byte, device int32) int32
	bind(&properties, d.library.optional("hipGetDevicePropertiesR0600"))
	d.architecture = func(device int32) string {
		out := make([]byte, propertiesBytes)
		if properties == nil || properties(&out[0], device) != 0 {
			return ""
		}
		return unix.ByteSliceToString(out[archOffset:])
	}
}

func bindCUDA(d *device) {
	var (
		errorText  func(code int32, text **byte) int32
		retain     func(context *uintptr, device int32) int32
		setCurrent func(context uintptr) int32
		attribute  func(value *int32, attribute, device int32) int32
	)
	bind(&errorText, d.library.required("cuGetErrorString"))
	bind(&retain, d.library.required("cuDevicePrimaryCtxRetain"))
	bind(&setCurrent, d.library.required("cuCtxSetCurrent"))
	bind(&attribute, d.library.required("cuDeviceGetAttribute"))

	d.errorText = func(code int32) string {
		var text *byte
		errorText(code, &text)
		return unix.BytePtrToString(text)
	}
	d.makeCurrent = func(device int32) int32 {
		var context uintptr
		if code := retain(&context, device); code != 0 {
			return code
		}
		return setCurrent(context)
	}
	d.architecture = func(device int32) string {
		const capabilityMajor, capabilityMinor = 75, 76
		var major, minor int32
		attribute(&major, capabilityMajor, device)
		attribute(&minor, capabilityMinor, device)
		return fmt.Sprintf("sm_%d%d", major, minor)
	}
}
