package hardware

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"sync"

	"muster/runner/internal/node/sysfs"
	"muster/schemas"
)

// A bus reads the paths of a node's devices.
type bus struct {
	Node
	// virtual says that the bridges which sysfs shows are emulated ones.
	virtual bool
	// acs has a func() *bool for each bridge, so that one on many paths is read once.
	acs sync.Map
}

func (b *bus) device(busID string) sysfs.Dir { return sysfs.PCIDevices(b.Root).Sub(busID) }

// pathOf lists the bus ids in the target of a link such as
// "../../devices/pci0000:00/0000:00:01.1/0000:01:00.0/infiniband/mlx5_0".
func pathOf(target string) []string {
	var path []string
	for element := range strings.SplitSeq(target, "/") {
		switch {
		case strings.HasPrefix(element, "pci"):
			path = nil // A root complex may itself be a device of another, as with Intel's VMD.
		case strings.Count(element, ":") == 2 && strings.Contains(element, "."):
			path = append(path, element)
		}
	}
	return path
}

// describe fills in what sysfs shows of the device at the end of a path.
func (b *bus) describe(device *schemas.PCIDevice, path []string) {
	if len(path) == 0 {
		return
	}
	bridges := path[:len(path)-1]
	device.BusID = path[len(bridges)]
	dir := b.device(device.BusID)
	device.PCIID = strings.ReplaceAll(dir.Text("vendor")+":"+dir.Text("device"), "0x", "")
	device.NUMANode = dir.Number("numa_node")
	if links := b.links(path); len(links) > 0 {
		device.Links = links
	}
	for _, busID := range path {
		hop := b.device(busID)
		device.PCIeCorrected = sysfs.Add(device.PCIeCorrected, errorCount(hop, "aer_dev_correctable", "TOTAL_ERR_COR"))
		device.PCIeNonFatal = sysfs.Add(device.PCIeNonFatal, errorCount(hop, "aer_dev_nonfatal", "TOTAL_ERR_NONFATAL"))
		device.PCIeFatal = sysfs.Add(device.PCIeFatal, errorCount(hop, "aer_dev_fatal", "TOTAL_ERR_FATAL"))
	}
	device.ACS = b.redirects(bridges)
}

// links pairs the hops from the device up. A link joins a root port or a switch's
// downstream port to the hop below it; the hop above a downstream port is in the same switch.
func (b *bus) links(path []string) []schemas.PCIeLink {
	var links []schemas.PCIeLink
	for lower := len(path) - 1; lower >= 1; lower -= 2 {
		port := readEnd(b.device(path[lower-1]))
		link := readEnd(b.device(path[lower]))
		// A virtual function shows no link of its own.
		if link.Width == 0 {
			link.Width = port.Width
			link.SpeedGTs = port.SpeedGTs
		}
		link.MaxWidth = min(link.MaxWidth, port.MaxWidth)
		link.MaxSpeedGTs = min(link.MaxSpeedGTs, port.MaxSpeedGTs)
		if link.Width > 0 && link.MaxWidth > 0 {
			links = append(links, link)
		}
	}
	slices.Reverse(links)
	return links
}

// readEnd gives a link as one of its ends shows it.
func readEnd(device sysfs.Dir) schemas.PCIeLink {
	width := func(name string) int {
		const widest = 32 // The kernel shows 63 or 255 if it cannot tell.
		lanes, _ := strconv.Atoi(device.Text(name))
		if lanes < 0 || lanes > widest {
			return 0
		}
		return lanes
	}
	speed := func(name string) float64 {
		number, _, _ := strings.Cut(device.Text(name), " GT/s")
		rate, _ := strconv.ParseFloat(number, 64)
		return rate
	}
	return schemas.PCIeLink{
		Width: width("current_link_width"), MaxWidth: width("max_link_width"),
		SpeedGTs: speed("current_link_speed"), MaxSpeedGTs: speed("max_link_speed"),
	}
}

// errorCount leaves out unsupported requests, which a mere scan of the bus can cause.
func errorCount(device sysfs.Dir, file, total string) *uint64 {
	text := device.Text(file)
	count := sysfs.ParseNumber(sysfs.Field(text, total))
	unsupported := sysfs.ParseNumber(sysfs.Field(text, "UnsupReq"))
	if count != nil && unsupported != nil {
		*count -= min(*count, *unsupported)
	}
	return count
}

// redirects is nil if it is not known for some bridge, and no other redirects.
func (b *bus) redirects(bridges []string) *bool {
	const openBytes = 64
	result := new(false)
	for _, busID := range bridges {
		read, _ := b.acs.LoadOrStore(busID, sync.OnceValue(func() *bool {
			return acsRedirects(b.privileged(b.device(busID), "config", openBytes))
		}))
		on := read.(func() *bool)()
		switch {
		case on == nil:
			result = nil
		case *on:
			return on
		}
	}
	if b.virtual {
		return nil // The host's own bridges are hidden, and usually do redirect.
	}
	return result
}

// acsRedirects reads the control register of Access Control Services from a device's configuration space.
func acsRedirects(config []byte) *bool {
	const (
		firstExtended, extendedBytes = 0x100, 0x1000
		acsID, controlOffset         = 0x000d, 6
		redirectBits                 = 0x4 | 0x8 // of requests and of completions
	)
	if len(config) < firstExtended {
		return nil
	}
	offset := firstExtended
	// The bound ends a list that runs in a circle.
	for range extendedBytes / 4 {
		if offset < firstExtended || offset+controlOffset+2 > len(config) {
			break
		}
		header := binary.LittleEndian.Uint32(config[offset:])
		if header&0xffff == acsID {
			return new(binary.LittleEndian.Uint16(config[offset+controlOffset:])&redirectBits != 0)
		}
		offset = int(header>>20) &^ 3
	}
	return new(false)
}

// parseVPD returns the read-only keywords of a device's vital product data.
func parseVPD(data []byte) map[string]string {
	const largeResource, readOnlyTag, headerBytes = 0x80, 0x90, 3
	keywords := map[string]string{}
	for len(data) >= headerBytes && data[0]&largeResource != 0 {
		end := min(len(data), headerBytes+int(binary.LittleEndian.Uint16(data[1:])))
		fields := data[headerBytes:end]
		for data[0] == readOnlyTag && len(fields) >= headerBytes && headerBytes+int(fields[2]) <= len(fields) {
			next := headerBytes + int(fields[2])
			keywords[string(fields[:2])] = sysfs.Clean(fields[headerBytes:next])
			fields = fields[next:]
		}
		data = data[end:]
	}
	return keywords
}
