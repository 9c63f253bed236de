// Package rdma holds the rules by which NCCL and RCCL choose RDMA ports and GIDs,
// and the meaning of the ports' error counters. It does no I/O, so both the
// runner and the nodes use it.
package rdma

import (
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

// The values that sysfs gives for a port's state and link layer.
const (
	Active     = "ACTIVE"
	InfiniBand = "InfiniBand"
	Ethernet   = "Ethernet"
)

// PortName gives "mlx5_0:1".
func PortName(device string, port int) string { return device + ":" + strconv.Itoa(port) }

// Name is the PortName of a NIC.
func Name(nic schemas.NIC) string { return PortName(nic.Device, nic.Port) }

// Settings gives a variable as the library sees it, or "" if it is not set.
type Settings func(schemas.Variable) string

// ChoiceVariables lists the variables that decide which ports and GIDs the library takes.
func ChoiceVariables() []schemas.Variable {
	return []schemas.Variable{"NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE", "NCCL_IB_ROCE_VERSION_NUM"}
}

// Number reads a numeric variable as the library does, with C's strtoll: in
// decimal, octal or hexadecimal, and up to the first character that is no digit.
func (s Settings) Number(name schemas.Variable, fallback int) int {
	text := strings.ToLower(s(name))
	if text == "" {
		return fallback
	}
	sign, digits := cutSign(text)
	switch {
	case strings.HasPrefix(digits, "0x"):
		return sign * leadingNumber(digits[2:], 16)
	case strings.HasPrefix(digits, "0"):
		return sign * leadingNumber(digits, 8)
	default:
		return sign * leadingNumber(digits, 10)
	}
}

// atoi is C's function of that name.
func atoi(text string) int {
	sign, digits := cutSign(text)
	return sign * leadingNumber(digits, 10)
}

func cutSign(text string) (sign int, rest string) {
	text = strings.TrimLeft(text, " \t")
	if strings.HasPrefix(text, "-") {
		return -1, text[1:]
	}
	return 1, strings.TrimPrefix(text, "+")
}

// leadingNumber is 0 if the text starts with no digit, and stops at the limit of 32 bits.
func leadingNumber(text string, base int) int {
	rest := strings.TrimLeft(text, "0123456789abcdef"[:base])
	number, _ := strconv.ParseInt(text[:len(text)-len(rest)], base, 32)
	return int(number)
}

// Disabled reports whether the variables keep the library away from RDMA altogether.
func (s Settings) Disabled() bool {
	return s.Number("NCCL_IB_DISABLE", 0) != 0 || strings.EqualFold(s("NCCL_NET"), "socket")
}

// Any stands for a port, rail or plane that an entry leaves open.
const Any = -1

// An Entry is one item of NCCL_IB_HCA, of the form device[:port[:rail[:plane]]].
type Entry struct {
	// Text is the item as it was written.
	Text string
	// Device is a prefix of the devices' names, unless the filter is exact.
	Device            string
	Port, Rail, Plane int
}

// A Filter is the value of NCCL_IB_HCA.
type Filter struct {
	Entries []Entry
	// Excludes says that the value starts with "^", so that the entries name the ports to leave out.
	Excludes bool
	// Exact says that "=" comes first, or after the "^", so that the entries are whole names.
	Exact bool
}

// maxEntries is how many entries the library reads.
const maxEntries = 32

// ParseFilter accepts any text, as the library does.
func ParseFilter(value string) Filter {
	var filter Filter
	value, filter.Excludes = strings.CutPrefix(value, "^")
	value, filter.Exact = strings.CutPrefix(value, "=")
	for text := range strings.SplitSeq(value, ",") {
		fields := strings.Split(text, ":")
		if fields[0] == "" || len(filter.Entries) == maxEntries {
			continue
		}
		number := func(i int) int {
			if i >= len(fields) || fields[i] == "" {
				return Any
			}
			return atoi(fields[i])
		}
		filter.Entries = append(filter.Entries, Entry{text, fields[0], number(1), number(2), number(3)})
	}
	return filter
}

// Filter is the filter that the variables set.
func (s Settings) Filter() Filter { return ParseFilter(s("NCCL_IB_HCA")) }

// Matches reports whether one of the filter's entries covers a port.
func (f Filter) Matches(entry Entry, nic schemas.NIC) bool {
	device := nic.Device == entry.Device || !f.Exact && strings.HasPrefix(nic.Device, entry.Device)
	return device && (entry.Port == Any || entry.Port == nic.Port)
}

// Allows reports whether the filter lets the library use a port. An empty list
// covers every port, so a lone "^" allows none.
func (f Filter) Allows(nic schemas.NIC) bool {
	covered := len(f.Entries) == 0 || slices.ContainsFunc(f.Entries, func(e Entry) bool { return f.Matches(e, nic) })
	return covered != f.Excludes
}

// Names reports whether the filter asks for a port by its device's whole name, and not by a mere prefix.
func (f Filter) Names(nic schemas.NIC) bool {
	return !f.Excludes && slices.ContainsFunc(f.Entries, func(e Entry) bool { return e.Device == nic.Device && f.Matches(e, nic) })
}

// AllowedPorts lists the ports that the variables let the library use, whatever their state.
func AllowedPorts(nics []schemas.NIC, settings Settings) []schemas.NIC {
	if settings.Disabled() {
		return nil
	}
	filter := settings.Filter()
	return slices.DeleteFunc(slices.Clone(nics), func(nic schemas.NIC) bool { return !filter.Allows(nic) })
}

// SelectPorts lists the ports that the library takes: those that are allowed, active, and InfiniBand or Ethernet.
func SelectPorts(nics []schemas.NIC, settings Settings) []schemas.NIC {
	return slices.DeleteFunc(AllowedPorts(nics, settings), func(nic schemas.NIC) bool { return !Usable(nic) })
}

// Usable reports whether the library can use a port. A state or a link layer
// that could not be read does not rule a port out, so that its errors still count.
func Usable(nic schemas.NIC) bool {
	return slices.Contains([]string{Active, ""}, nic.State) && slices.Contains([]string{InfiniBand, Ethernet, ""}, nic.LinkLayer)
}

// PathMTU is the largest RoCE payload that fits an interface's MTU, as the kernel works it out; 0 if none fits.
func PathMTU(interfaceMTU int) int {
	const headers = 96
	for mtu := 4096; mtu >= 256; mtu /= 2 {
		if interfaceMTU-headers >= mtu {
			return mtu
		}
	}
	return 0
}
