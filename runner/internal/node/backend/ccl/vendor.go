package ccl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/schemas"
)

// A vendor is what differs between RCCL and NCCL.
type vendor struct {
	backend schemas.Backend
	gpu     gpu.Vendor
	search  dl.Search
	// pluginStems are how the names of the library's net plugins begin. RCCL's releases differ in that.
	pluginStems []string
}

func vendors() []vendor {
	rccl := gpu.ROCm("librccl.so.1", "MUSTER_RCCL_LIBRARY")
	rccl.HomeVariables = slices.Insert(rccl.HomeVariables, 0, "RCCL_HOME")
	nccl := dl.Search{
		Soname: "libnccl.so.2", ExactVariable: "MUSTER_NCCL_LIBRARY",
		HomeVariables: []string{"NCCL_HOME", "CUDA_HOME"}, Prefixes: []string{"/usr/local/cuda"},
	}
	return []vendor{
		{schemas.RCCL, gpu.AMD, rccl, []string{"librccl-net", "libnccl-net"}},
		{schemas.NCCL, gpu.NVIDIA, nccl, []string{"libnccl-net"}},
	}
}

// load opens the library and its GPU runtime. Only an error for a library that
// is not installed wraps [dl.ErrNotFound].
func (v vendor) load() (*library, *gpu.Runtime, error) {
	dl.LineBufferStdout()
	file, err := v.search.Open()
	if errors.Is(err, dl.ErrNotFound) {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s is there, but does not load: %w; %s", v.search.Soname, err, loadRemedy(err))
	}
	library, err := bindLibrary(file)
	if err != nil {
		return nil, nil, err
	}
	// RCCL brings its HIP with it. NCCL links the CUDA runtime statically, so there the driver is opened apart.
	var through *dl.Library
	if v.gpu == gpu.AMD {
		through = file
	}
	runtime, err := gpu.Open(v.gpu, through)
	if err != nil {
		return nil, nil, fmt.Errorf("%s (found %s, but no GPU)", err.Error(), file.Path())
	}
	// The vendors' tests link the library, so a plugin may count on seeing its symbols. They are
	// made global only now, or those of a library that was tried in vain would hide the other's.
	if _, err := dl.Open(file.Path(), dl.Lazy|dl.NoLoad|dl.Global); err != nil {
		return nil, nil, err
	}
	return library, runtime, nil
}

// loadRemedy gives the advice for an error of the loader, which has only a text.
func loadRemedy(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "version `"):
		return "it was built for newer system libraries, so use a build for this OS release, or a container"
	case strings.Contains(text, "cannot open shared object file"):
		return "add the directory of that file to LD_LIBRARY_PATH in the env script"
	default:
		return "check that the file is whole, and built for this machine"
	}
}

// explain says why no vendor's library can be used. If one is installed, its
// error is the cause, and that the other is not installed is of no interest.
func explain(failures []error) error {
	var installed, absent []string
	for _, err := range failures {
		if errors.Is(err, dl.ErrNotFound) {
			absent = append(absent, err.Error())
		} else {
			installed = append(installed, err.Error())
		}
	}
	if installed != nil {
		return errors.New(strings.Join(installed, ". Also, "))
	}
	return fmt.Errorf("no usable GPU library. %s. Add its directory to LD_LIBRARY_PATH in the env script, "+
		"or set `backend: host` to run without GPUs", strings.Join(absent, ". "))
}
