package schemas

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Compact moves what all GPUs, or all NICs, have in common to EveryGPU and EveryNIC. That is how run.json has an audit.
func (a Audit) Compact() Audit {
	a = a.Expand()
	hoist(reflect.ValueOf(&a.EveryGPU).Elem(), elements(a.GPUs))
	hoist(reflect.ValueOf(&a.EveryNIC).Elem(), elements(a.NICs))
	return a
}

// Expand undoes Compact, so that each GPU and NIC has all its fields.
func (a Audit) Expand() Audit {
	expanded := Audit{Host: a.Host, GPUs: slices.Clone(a.GPUs), NICs: slices.Clone(a.NICs)}
	for _, gpu := range elements(expanded.GPUs) {
		inherit(gpu, reflect.ValueOf(a.EveryGPU))
	}
	for _, nic := range elements(expanded.NICs) {
		inherit(nic, reflect.ValueOf(a.EveryNIC))
	}
	return expanded
}

func elements[T any](list []T) []reflect.Value {
	values := make([]reflect.Value, len(list))
	for i := range list {
		values[i] = reflect.ValueOf(&list[i]).Elem()
	}
	return values
}

// hoist moves each field, and each entry of a map, that is equal in two or more parts and all others into common.
func hoist(common reflect.Value, parts []reflect.Value) {
	if len(parts) < 2 {
		return
	}
	pick := func(from func(reflect.Value) reflect.Value) []reflect.Value {
		picked := make([]reflect.Value, len(parts))
		for i, part := range parts {
			picked[i] = from(part)
		}
		return picked
	}
	switch {
	case allEqual(parts):
		common.Set(parts[0])
		for _, part := range parts {
			part.SetZero()
		}
	case common.Kind() == reflect.Struct:
		for i := range common.NumField() {
			hoist(common.Field(i), pick(func(part reflect.Value) reflect.Value { return part.Field(i) }))
		}
	case common.Kind() == reflect.Map:
		common.Set(reflect.MakeMap(common.Type()))
		for _, key := range parts[0].MapKeys() {
			if allEqual(pick(func(part reflect.Value) reflect.Value { return part.MapIndex(key) })) {
				common.SetMapIndex(key, parts[0].MapIndex(key))
				for _, part := range parts {
					part.SetMapIndex(key, reflect.Value{})
				}
			}
		}
	}
}

func allEqual(values []reflect.Value) bool {
	return !slices.ContainsFunc(values, func(value reflect.Value) bool {
		return !value.IsValid() || !reflect.DeepEqual(value.Interface(), values[0].Interface())
	})
}

// inherit gives a part what it lacks from common. Its maps are new ones afterwards.
func inherit(part, common reflect.Value) {
	switch {
	case part.Kind() == reflect.Struct:
		for i := range part.NumField() {
			inherit(part.Field(i), common.Field(i))
		}
	case part.Kind() == reflect.Map && part.Len()+common.Len() > 0:
		merged := reflect.MakeMap(part.Type())
		for _, source := range []reflect.Value{common, part} {
			for key, value := range source.Seq2() {
				merged.SetMapIndex(key, value)
			}
		}
		part.Set(merged)
	case part.IsZero():
		part.Set(common)
	}
}

// A Part is one line of the register of serial numbers and firmware.
type Part struct {
	Kind PartKind
	// Place is a GPU's bus id or a NIC's name. It is empty for the host.
	Place             string
	Model, PartNumber string
	Serial            string
	// ID is a GPU's UUID, a NIC's GUID, or the serial number of the host's board.
	ID string
	// Firmware is the BIOS, the VBIOS or the NIC's firmware, and OtherFirmware the rest of a GPU's.
	Firmware, OtherFirmware string
}

// PartKind says what a part is.
type PartKind string

// The kinds of part.
const (
	PartHost PartKind = "host"
	PartGPU  PartKind = "GPU"
	PartNIC  PartKind = "NIC"
)

// Name identifies the part within its node, as "GPU 0000:1b:00.0".
func (p Part) Name() string { return joinPresent(" ", string(p.Kind), p.Place) }

// Title adds the serial number, which a repair needs, to the name.
func (p Part) Title() string {
	if p.Serial == "" {
		return p.Name()
	}
	return p.Name() + " (serial " + p.Serial + ")"
}

// Parts lists the host, the GPUs and the NICs of an expanded audit.
func (a Audit) Parts() []Part {
	parts := []Part{a.Host.Part()}
	for _, gpu := range a.GPUs {
		parts = append(parts, gpu.Part())
	}
	for _, nic := range a.NICs {
		parts = append(parts, nic.Part())
	}
	return parts
}

// Part is the host's line of the register.
func (h AuditedHost) Part() Part {
	return Part{
		Kind: PartHost, Model: joinPresent(" ", h.Vendor, h.Product), PartNumber: h.Board,
		Serial: h.Serial, ID: h.BoardSerial, Firmware: h.BIOS,
	}
}

// Part is the GPU's line of the register.
func (g AuditedGPU) Part() Part {
	var firmware []string
	for _, component := range slices.Sorted(maps.Keys(g.Firmware)) {
		firmware = append(firmware, component+"="+g.Firmware[component])
	}
	return Part{
		Kind: PartGPU, Place: g.BusID, Model: g.Model, PartNumber: g.PartNumber,
		Serial: g.Serial, ID: g.UUID, Firmware: g.VBIOS, OtherFirmware: strings.Join(firmware, " "),
	}
}

// Part is the NIC's line of the register.
func (n AuditedNIC) Part() Part {
	return Part{
		Kind: PartNIC, Place: n.Name, Model: joinPresent(" ", n.Model, n.Board), PartNumber: n.PartNumber,
		Serial: n.Serial, ID: n.GUID, Firmware: n.Firmware,
	}
}

// A NodeAudit is the expanded audit of a node.
type NodeAudit struct {
	Node string
	Audit
}

// AuditsOf lists the audits that some units have recorded.
func AuditsOf(units []Unit) []NodeAudit {
	var audits []NodeAudit
	for _, unit := range units {
		if unit.Audit != nil && len(unit.Nodes) == 1 {
			audits = append(audits, NodeAudit{unit.Nodes[0], unit.Audit.Expand()})
		}
	}
	return audits
}

// LatestAudits has the last audit of each node in some runs, which are given oldest first.
func LatestAudits(runs ...*Run) []NodeAudit {
	var latest []NodeAudit
	places := map[string]int{}
	for _, run := range runs {
		for _, stage := range run.Stages {
			for _, audit := range AuditsOf(stage.Units) {
				place, seen := places[audit.Node]
				if seen {
					latest[place] = audit
					continue
				}
				places[audit.Node] = len(latest)
				latest = append(latest, audit)
			}
		}
	}
	return latest
}

// AuditComparison says what has changed on the nodes between two audits. It has no bearing on a verdict.
type AuditComparison struct {
	// How many nodes both sides have audited.
	Nodes   int          `json:"nodes"`
	Changes []PartChange `json:"changes,omitempty"`
}

// PartChange is one difference between two audits of a node.
type PartChange struct {
	Node string `json:"node"`
	// "host", or a GPU or NIC with its place.
	Part string `json:"part"`
	// "swapped", "moved", "added", "removed", or the name of the fact that differs.
	What   string `json:"what"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}
