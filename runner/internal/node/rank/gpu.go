package rank

import (
	"errors"
	"fmt"
	"strings"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/schemas"
)

// openGPU makes the rank's GPU current, without a collective library. The backend only chooses the vendor.
// If the node has too few GPUs, the device is nil and the info shows it, as with the library.
func openGPU(options backend.Options) (*gpu.Device, backend.Info, error) {
	runtime, chosen, err := openRuntime(options.Backend)
	if err != nil {
		return nil, backend.Info{}, err
	}
	info := backend.Info{Backend: chosen, GPUCount: runtime.Count, MissingPreloads: dl.MissingPreloads()}
	info.Software.Driver = runtime.Version()
	if options.LocalRank >= runtime.Count {
		return nil, info, nil
	}
	device, err := runtime.Select(options.LocalRank)
	if err != nil {
		return nil, info, err
	}
	info.GPU = &device.Info
	return device, info, nil
}

func openRuntime(wanted schemas.Backend) (*gpu.Runtime, schemas.Backend, error) {
	if wanted == schemas.Host {
		return nil, "", errors.New("this work needs a GPU, but the backend is host; use auto, rccl or nccl")
	}
	vendors := []struct {
		backend schemas.Backend
		vendor  gpu.Vendor
	}{{schemas.RCCL, gpu.AMD}, {schemas.NCCL, gpu.NVIDIA}}
	var broken, absent []string
	for _, v := range vendors {
		if wanted != schemas.Auto && wanted != v.backend {
			continue
		}
		runtime, err := gpu.Open(v.vendor, nil)
		switch {
		case err == nil:
			return runtime, v.backend, nil
		case errors.Is(err, dl.ErrNotFound):
			absent = append(absent, err.Error())
		default:
			broken = append(broken, err.Error())
		}
	}
	// If one runtime is installed, it is of no interest that the other is not.
	if broken != nil {
		return nil, "", errors.New(strings.Join(broken, ". Also, "))
	}
	return nil, "", fmt.Errorf("no GPU runtime was found: %s", strings.Join(absent, ". "))
}
