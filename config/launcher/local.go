package launcher

import (
	"errors"
	"runtime"
)

// Local runs on this machine alone. It is chosen if no other launcher is.
var Local = Kind{
	Name: "local",
	Auto: func(Request) bool { return false },
	Allocate: func(request Request) (*Allocation, error) {
		switch {
		case request.NamesNodes:
			return nil, errors.New("--launcher local runs on this machine alone; leave out --cluster and --hosts, or choose another launcher")
		case request.WillRun && runtime.GOOS != "linux":
			return nil, errors.New("workers run only on Linux; give --cluster or --hosts, and --worker-binary with the Linux build of this muster")
		}
		return nil, nil
	},
}
