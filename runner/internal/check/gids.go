package check

import (
	"fmt"

	"muster/runner/internal/rdma"
	"muster/schemas"
)

// An addressKind is what two GIDs must share to reach each other. The greater kind is the more likely to be meant.
type addressKind int

const (
	noAddress addressKind = iota
	linkLocalV1
	ipv6V1
	ipv4V1
	linkLocalV2
	ipv6V2
	ipv4V2
)

func (kind addressKind) String() string {
	return [...]string{
		"empty", "RoCE v1, link-local", "RoCE v1, IPv6", "RoCE v1, IPv4", "link-local", "IPv6", "IPv4",
	}[kind]
}

// kindOf takes a GID of unknown version for one of RoCE v2.
func kindOf(gid *rdma.GID) addressKind {
	kind := ipv6V2
	switch {
	case gid == nil || gid.Empty():
		return noAddress
	case gid.IPv4():
		kind = ipv4V2
	case gid.LinkLocal():
		kind = linkLocalV2
	}
	if gid.Version == 1 {
		return kind - linkLocalV2 + linkLocalV1
	}
	return kind
}

// judgeGID looks at the GID that the library chooses on a RoCE port. On a port
// that is not essential, which the library will hardly prefer, a fault is only a note.
func judgeGID(f *Findings, node string, p port, usual addressKind, essential bool) {
	if p.gid == nil {
		f.Notef(node, "the GID table of port %s cannot be read, so its GID was not checked", p.name)
		return
	}
	const remedy = "give its interface an address, or correct NCCL_IB_GID_INDEX"
	kind := kindOf(p.gid)
	start := fmt.Sprintf("GID %d of port %s is %v", p.gid.Index, p.name, kind)
	finding := schemas.Finding{Node: node, Subject: p.name, Found: fmt.Sprintf("GID %d: %v", p.gid.Index, kind)}
	switch {
	case kind == noAddress:
		finding.Expected = "an address"
		finding.Message = start + "; " + remedy
		f.failOrNote(essential, finding)
	case kind != usual:
		finding.Expected = usual.String()
		finding.Message = fmt.Sprintf("%s, but other nodes use one that is %v; %s", start, usual, remedy)
		f.failOrNote(essential, finding)
	case essential && kind < ipv6V2:
		f.Notef(node, "%s, so no router will forward its packets", start)
	}
}
