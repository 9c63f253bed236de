package rdma

import (
	"encoding/binary"
	"net/netip"
)

// A Source is how the library sends from a port.
type Source struct {
	LinkLayer string
	GID       GID
	// PartitionIndex is an index into the port's table of partition keys.
	TrafficClass, ServiceLevel, PartitionIndex int
}

// ChooseSource applies the variables to a port's table of GIDs.
func ChooseSource(table []GID, linkLayer string, settings Settings) Source {
	return Source{
		LinkLayer: linkLayer, GID: ChooseGID(table, linkLayer, settings),
		// The library takes -1 for "not set".
		TrafficClass:   max(0, settings.Number("NCCL_IB_TC", 0)),
		ServiceLevel:   max(0, settings.Number("NCCL_IB_SL", 0)),
		PartitionIndex: settings.Number("NCCL_IB_PKEY", 0),
	}
}

// A Route is how the packets of a connection are addressed.
type Route struct {
	LID          uint16
	ServiceLevel int
	// Global says that the packets have a routing header, which the other fields fill.
	Global                    bool
	GID                       netip.Addr
	SourceIndex, TrafficClass int
}

// RouteTo returns the route to a port with a GID and, on InfiniBand, a LID.
// Within an InfiniBand subnet the LID is enough. Into another, the GID holds a floating LID.
func (s Source) RouteTo(gid netip.Addr, lid uint16) Route {
	route := Route{ServiceLevel: s.ServiceLevel, Global: true, GID: gid, SourceIndex: s.GID.Index, TrafficClass: s.TrafficClass}
	if s.LinkLayer != InfiniBand {
		return route
	}
	own, peer := s.GID.Address.As16(), gid.As16()
	if [2]byte(own[6:8]) == [2]byte(peer[6:8]) {
		return Route{LID: lid, ServiceLevel: s.ServiceLevel}
	}
	route.LID = binary.BigEndian.Uint16(peer[4:6])
	if route.LID == 0 {
		route.LID = lid
	}
	return route
}
