package launcher

import "errors"

// SSH logs in to the nodes that the user names.
var SSH = Kind{
	Name: "ssh",
	Auto: func(request Request) bool { return request.NamesNodes },
	Allocate: func(request Request) (*Allocation, error) {
		if !request.NamesNodes {
			return nil, errors.New("--launcher ssh needs nodes; give --cluster or --hosts")
		}
		return nil, nil
	},
	Reproduce: Reproduce{ClusterFile: true, NotRecorded: "the way to log in"},
}
