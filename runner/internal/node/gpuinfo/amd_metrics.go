package gpuinfo

import (
	"encoding/binary"
	"math"
)

// A metricID is a value of amdgpu_metrics_attr_id in the kernel's kgd_pp_interface.h.
type metricID uint64

const (
	// metricTicks counts the firmware's cycles, and the next five those in which each cause held the clocks down.
	metricTicks          metricID = 9
	metricProchot        metricID = 10
	metricPowerCap       metricID = 11
	metricSocketHeat     metricID = 12
	metricRegulatorHeat  metricID = 13
	metricMemoryHeat     metricID = 14
	metricPCIeRecoveries metricID = 24
	metricPCIeReplays    metricID = 25
	metricLinkStatus     metricID = 31
)

// amdMetrics holds the values of the file gpu_metrics, without those that it marks as unknown.
type amdMetrics map[metricID][]uint64

// parseAMDMetrics knows the revisions of MI300 and later. For any other, and for a damaged table, it returns nothing.
func parseAMDMetrics(table []byte) amdMetrics {
	const headerBytes, discreteGPUs = 4, 1
	if len(table) < headerBytes || table[2] != discreteGPUs || int(binary.LittleEndian.Uint16(table)) > len(table) {
		return nil
	}
	revision := table[3]
	table = table[:binary.LittleEndian.Uint16(table)]
	switch revision {
	case 4:
		return parseFixed(table, fixedLayout{recoveries: 80})
	case 5:
		return parseFixed(table, fixedLayout{recoveries: 144})
	case 6:
		return parseFixed(table, fixedLayout{ticks: 32, recoveries: 96})
	case 7, 8:
		return parseFixed(table, fixedLayout{ticks: 40, recoveries: 104, linkStatus: 264})
	case 9:
		return parseTagged(table)
	default:
		return nil
	}
}

// A fixedLayout has the offsets of one revision, or 0 for what it lacks.
type fixedLayout struct{ ticks, recoveries, linkStatus int }

func parseFixed(table []byte, layout fixedLayout) amdMetrics {
	const links = 8
	m := amdMetrics{}
	m.take(metricPCIeRecoveries, table, layout.recoveries, 8, 1)
	m.take(metricPCIeReplays, table, layout.recoveries+8, 8, 1)
	if layout.ticks != 0 {
		for id := metricTicks; id <= metricMemoryHeat; id++ {
			m.take(id, table, layout.ticks+4*int(id-metricTicks), 4, 1)
		}
	}
	if layout.linkStatus != 0 {
		m.take(metricLinkStatus, table, layout.linkStatus, 2, links)
	}
	return m
}

// parseTagged reads revision 1.9: a count, and then for each metric a tag and its values, without padding.
func parseTagged(table []byte) amdMetrics {
	const countOffset, tagBytes, largestType = 4, 8, 7
	offset := countOffset + 4
	if len(table) < offset {
		return nil
	}
	m := amdMetrics{}
	for range binary.LittleEndian.Uint32(table[countOffset:]) {
		if offset+tagBytes > len(table) {
			return nil
		}
		tag := binary.LittleEndian.Uint64(table[offset:])
		count := int(tag & 0x3ff)
		valueType := tag >> 20 & 0xf
		if valueType > largestType {
			return nil
		}
		size := 1 << (valueType / 2) // The types are u8, s8, u16, s16 and so on.
		m.take(metricID(tag>>10&0x3ff), table, offset+tagBytes, size, count)
		offset += tagBytes + size*count
	}
	// Any other length means that the table is not packed as we think.
	if offset > len(table) || len(table)-offset >= tagBytes {
		return nil
	}
	return m
}

// take reads count values of size bytes each.
func (m amdMetrics) take(id metricID, table []byte, offset, size, count int) {
	if offset+size*count > len(table) {
		return
	}
	unknown := uint64(math.MaxUint64) >> (64 - 8*size)
	for i := range count {
		var padded [8]byte
		copy(padded[:size], table[offset+i*size:])
		value := binary.LittleEndian.Uint64(padded[:])
		if value != unknown {
			m[id] = append(m[id], value)
		}
	}
}

func (m amdMetrics) first(id metricID) *uint64 {
	if len(m[id]) == 0 {
		return nil
	}
	return &m[id][0]
}

// linksUp is nil if the table has no link whose state it tells. A hypervisor may keep that from its guest.
func (m amdMetrics) linksUp() *uint64 {
	const down, up = 0, 1
	var count uint64
	known := false
	for _, state := range m[metricLinkStatus] {
		known = known || state == down || state == up
		if state == up {
			count++
		}
	}
	if !known {
		return nil
	}
	return &count
}

// throttleSince gives the causes that held the clocks down for at least 1% of the time since an earlier table.
func (m amdMetrics) throttleSince(earlier amdMetrics) (throttle Throttle, known bool) {
	growth := func(id metricID) uint64 {
		before := earlier.first(id)
		now := m.first(id)
		if before == nil || now == nil || *now < *before {
			return 0
		}
		return *now - *before
	}
	ticks := growth(metricTicks)
	if ticks == 0 {
		return 0, false
	}
	for id, reason := range map[metricID]Throttle{
		metricProchot: ThrottleHardware, metricPowerCap: ThrottlePowerCap,
		metricSocketHeat: ThrottleThermal, metricRegulatorHeat: ThrottleThermal, metricMemoryHeat: ThrottleThermal,
	} {
		if 100*growth(id) >= ticks {
			throttle |= reason
		}
	}
	return throttle, true
}
