package gpu

import "muster/runner/internal/node/dl"

// Source is the same kernels twice: NVIDIA's driver compiles PTX itself, and AMD's nodes have hiprtc.
type Source struct{ HIP, PTX string }

// Build returns code that Load takes. On AMD it takes seconds. Any goroutine may call it.
func (d *Device) Build(source Source) ([]byte, error) {
	if d.Vendor == NVIDIA {
		return append([]byte(source.PTX), 0), nil
	}
	return compileInChild(d.Library, d.Info.Arch, source.HIP)
}

// A Module is code on the GPU. It stays loaded for the life of the process.
type Module struct{ handle uintptr }

// Load puts code from Build on the GPU.
func (d *Device) Load(code []byte) (Module, error) {
	var m Module
	err := d.Check("loading a kernel", d.loadModule(&m.handle, &code[0]))
	return m, err
}

// A Kernel is a module's function, ready to be launched on one stream.
type Kernel struct {
	// Args has a word for each parameter. A launch copies them, so they may change right after it.
	Args []uintptr

	stream *Stream
	launch dl.Call
}

// Kernel finds a function that takes so many parameters, each of at most 8 bytes.
func (s *Stream) Kernel(module Module, name string, parameters int) (*Kernel, error) {
	var function uintptr
	if err := s.Check("finding the kernel "+name, s.getFunction(&function, module.handle, name)); err != nil {
		return nil, err
	}
	// A launch takes a list of pointers to the arguments.
	words, err := dl.OffHeap[uintptr](2*parameters + 1)
	if err != nil {
		return nil, err
	}
	args, pointers := words[:parameters], words[parameters:]
	for i := range args {
		pointers[i] = dl.AddressOf(&args[i])
	}
	launch := s.launchKernel.With(function, 1, 1, 1, 1, 1, 1, 0, s.Handle, dl.AddressOf(&pointers[0]), 0)
	return &Kernel{Args: args, stream: s, launch: launch}, nil
}

// A Grid is Width by Height blocks of Threads each.
type Grid struct{ Width, Height, Threads int }

// Launch starts the kernel with its current arguments. It allocates nothing.
func (k *Kernel) Launch(grid Grid) error {
	k.launch.Args[1] = uintptr(grid.Width)
	k.launch.Args[2] = uintptr(grid.Height)
	k.launch.Args[4] = uintptr(grid.Threads)
	return k.stream.Check("launching a kernel", k.launch.Run())
}
