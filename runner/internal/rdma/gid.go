package rdma

import (
	"net/netip"
	"slices"
	"strings"
)

// A GID is an entry of a port's table of addresses.
type GID struct {
	Index int
	// Address is in its IPv6 form, so an IPv4 address is mapped. It is the zero value if the entry is empty.
	Address netip.Addr
	// Version is that of RoCE, 1 or 2; 0 if it is not known.
	Version int `json:",omitempty"`
}

// Empty reports whether the entry holds no address. Some drivers fill an empty entry with the bare prefix fe80::.
func (g GID) Empty() bool {
	return !g.Address.IsValid() || g.Address.IsUnspecified() || g.Address == netip.AddrFrom16([16]byte{0xfe, 0x80})
}

// LinkLocal reports whether the address is in fe80::/64, which no router forwards.
func (g GID) LinkLocal() bool {
	address := g.Address.As16()
	return [8]byte(address[:8]) == [8]byte{0xfe, 0x80}
}

// IPv4 reports whether the entry holds a mapped IPv4 address.
func (g GID) IPv4() bool { return g.Address.Is4In6() }

func (g GID) routable() bool { return !g.Empty() && !g.LinkLocal() }

// ChooseGID returns the entry that the library takes as a port's source address.
// The table is in the order of its indexes, and may leave out empty entries. The result may be empty.
func ChooseGID(table []GID, linkLayer string, settings Settings) GID {
	if linkLayer == InfiniBand {
		return chooseInfiniBandGID(table, settings)
	}
	index := settings.Number("NCCL_IB_GID_INDEX", -1)
	if index >= 0 {
		return entryAt(table, index)
	}
	return searchRoCEGID(table, settings)
}

func entryAt(table []GID, index int) GID {
	i := slices.IndexFunc(table, func(g GID) bool { return g.Index == index })
	if i < 0 {
		return GID{Index: index}
	}
	return table[i]
}

// chooseInfiniBandGID prefers an entry with a floating LID, with which routers join subnets.
func chooseInfiniBandGID(table []GID, settings Settings) GID {
	routable := entryAt(table, settings.Number("NCCL_IB_ROUTABLE_FLID_GID_INDEX", 1))
	address := routable.Address.As16()
	if address[4] != 0 || address[5] != 0 {
		return routable
	}
	return entryAt(table, 0)
}

// searchRoCEGID starts with entry 0, and moves on to each later entry that suits the variables better.
func searchRoCEGID(table []GID, settings Settings) GID {
	wantIPv4 := settings("NCCL_IB_ADDR_FAMILY") != "AF_INET6"
	wantVersion := settings.Number("NCCL_IB_ROCE_VERSION_NUM", 2)
	inRange := addressRange(settings("NCCL_IB_ADDR_RANGE"), wantIPv4)
	chosen := entryAt(table, 0)
	for _, candidate := range table {
		if candidate.Index == 0 || candidate.Empty() || candidate.IPv4() != wantIPv4 || !inRange(candidate.Address) {
			continue
		}
		betterFamily := chosen.IPv4() != wantIPv4
		betterVersion := candidate.routable() && candidate.Version == wantVersion && (chosen.Version != wantVersion || !chosen.routable())
		if betterFamily || betterVersion {
			chosen = candidate
		}
	}
	return chosen
}

// addressRange reads "address/bits". The library ignores a range that is malformed or of the other family.
func addressRange(text string, ipv4 bool) func(netip.Addr) bool {
	host, bits, hasBits := strings.Cut(text, "/")
	address, err := netip.ParseAddr(host)
	prefix := netip.PrefixFrom(address, atoi(bits))
	if !hasBits || err != nil || address.Is4() != ipv4 || !prefix.IsValid() {
		return func(netip.Addr) bool { return true }
	}
	return func(candidate netip.Addr) bool { return prefix.Contains(candidate.Unmap()) }
}
