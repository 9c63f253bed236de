// Package gpu drives AMD's GPUs through HIP and NVIDIA's through the CUDA driver:
// devices, memory, streams, events, graphs and kernels. It needs no collective library.
//
// The current device belongs to the OS thread. A goroutine must be locked to its
// thread before it calls [Runtime.Select], and only it may use that [Device].
package gpu

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"muster/runner/internal/node/dl"
)

// Vendor is the maker of a GPU.
type Vendor string

// The vendors.
const (
	AMD    Vendor = "AMD"
	NVIDIA Vendor = "NVIDIA"
)

// Pick chooses between HIP's and CUDA's name for something.
func (v Vendor) Pick(hip, cuda string) string {
	if v == AMD {
		return hip
	}
	return cuda
}

// A Runtime is HIP or the CUDA driver, started and with at least one GPU.
type Runtime struct {
	Vendor Vendor
	// Library serves to bind calls that this package lacks.
	Library *dl.Library
	// Count is the number of GPUs.
	Count int

	api
}

// Open starts a vendor's runtime. If through is not nil, the runtime's calls are
// taken from that library and its dependencies: RCCL's own HIP must be used,
// since a second copy would share no streams or memory with it.
//
// The error wraps [dl.ErrNotFound] if the runtime is not installed, and is a
// [*DriverError] if it is installed but does not start.
func Open(vendor Vendor, through *dl.Library) (*Runtime, error) {
	library := through
	if library == nil {
		var err error
		if library, err = find(vendor); err != nil {
			return nil, err
		}
	}
	r, err := bind(vendor, library)
	if err != nil {
		return nil, err
	}
	if err := r.start(); err != nil {
		return nil, err
	}
	return r, nil
}

// ROCm returns where to look for one of ROCm's libraries.
func ROCm(soname, exactVariable string) dl.Search {
	return dl.Search{
		Soname: soname, ExactVariable: exactVariable,
		HomeVariables: []string{"ROCM_HOME", "ROCM_PATH"},
		Prefixes:      []string{"/opt/rocm", "/opt/rocm/core-*", "/opt/rocm-*"},
	}
}

func find(vendor Vendor) (*dl.Library, error) {
	if vendor == NVIDIA {
		// The driver installs this file. The toolkit's directories hold only a stub, so they are not searched.
		library, err := dl.Open("libcuda.so.1", dl.Lazy)
		if err != nil {
			return nil, fmt.Errorf("NVIDIA's driver was %w (%w); install it, or give the container its GPUs", dl.ErrNotFound, err)
		}
		return library, nil
	}
	var err error
	for _, soname := range []string{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"} {
		var library *dl.Library
		library, err = ROCm(soname, "MUSTER_HIP_LIBRARY").Open()
		if !errors.Is(err, dl.ErrNotFound) {
			return library, err
		}
	}
	return nil, err
}

func (r *Runtime) start() error {
	var count int32
	if code := r.initialize(0); code != success {
		return r.driverError(code)
	}
	if code := r.getCount(&count); code != success {
		return r.driverError(code)
	}
	if count == 0 {
		return r.driverError(noDevice)
	}
	r.Count = int(count)
	return nil
}

// Check turns the result of a HIP or CUDA call into an error that says what was being done.
func (r *Runtime) Check(doing string, code int32) error {
	if code == success {
		return nil
	}
	return fmt.Errorf("%s: %s", doing, r.describe(code))
}

func (r *Runtime) describe(code int32) string {
	return fmt.Sprintf("%s (%s error %d)", r.errorText(code), r.Vendor.Pick("HIP", "CUDA"), code)
}

// Version gives the versions of the kernel's driver and of the runtime.
func (r *Runtime) Version() string {
	var code int32
	r.apiVersion(&code)
	version := r.Vendor.Pick(
		fmt.Sprintf("HIP %d.%d.%d", code/10_000_000, code/100_000%100, code%100_000),
		fmt.Sprintf("CUDA %d.%d", code/1000, code%1000/10))
	module := r.Vendor.Pick("amdgpu", "nvidia")
	if text, err := os.ReadFile("/sys/module/" + module + "/version"); err == nil {
		version = fmt.Sprintf("%s %s, %s", module, strings.TrimSpace(string(text)), version)
	}
	return version
}
