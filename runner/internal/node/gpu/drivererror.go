package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A DriverError says that the runtime is installed, but gives no GPU.
type DriverError struct {
	// Cause is the runtime's own error, and Remedy what to do about it.
	Cause, Remedy string
}

func (e *DriverError) Error() string {
	return fmt.Sprintf("the GPU driver does not start: %s; %s", e.Cause, e.Remedy)
}

func (r *Runtime) driverError(code int32) error {
	return &DriverError{Cause: r.describe(code), Remedy: remedy(r.Vendor, code, r.Vendor.Pick("/dev/kfd", "/dev/nvidiactl"))}
}

// remedy gives the advice for an error at the runtime's start. control is the driver's device file.
func remedy(vendor Vendor, code int32, control string) string {
	// These are CUDA's numbers. HIP gives them the same meaning, or does not use them.
	const stubLibrary, oldDriver, systemNotReady, driverMismatch, noForwardCompatibility = 34, 35, 802, 803, 804
	switch code {
	case stubLibrary:
		return "that is the toolkit's stub of the driver, so take its `stubs` directory out of LD_LIBRARY_PATH"
	case oldDriver:
		return "the kernel's driver is too old for this runtime, so upgrade it"
	case systemNotReady:
		return "start the fabric manager (`systemctl status nvidia-fabricmanager`), in the same version as the driver"
	case driverMismatch, noForwardCompatibility:
		return "the driver's library does not match its kernel module, so reboot after an upgrade, " +
			"or take a `compat` directory out of LD_LIBRARY_PATH"
	}

	module := vendor.Pick("amdgpu", "nvidia")
	err := unix.Access(control, unix.R_OK|unix.W_OK)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Sprintf("%s does not exist, so the node has no %s GPU, the %s module is not loaded, "+
			"or the container was not given the device", control, vendor, module)
	case err != nil:
		return fmt.Sprintf("this user may not open %s (%v), so add it to that file's group", control, err)
	case code == noDevice || code == invalidDevice:
		for _, variable := range []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"} {
			if value, set := os.LookupEnv(variable); set {
				return fmt.Sprintf("%s=%q may hide the GPUs", variable, value)
			}
		}
	}
	return fmt.Sprintf("see what `%s` and the kernel log say about the %s module", vendor.Pick("rocminfo", "nvidia-smi"), module)
}
