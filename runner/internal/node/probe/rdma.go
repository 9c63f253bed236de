package probe

import (
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"muster/runner/internal/rdma"
	"muster/schemas"
)

const rdmaClass = "sys/class/infiniband"

func portDir(nic schemas.NIC) string {
	return path.Join(rdmaClass, nic.Device, "ports", strconv.Itoa(nic.Port))
}

// ReadNICs lists every RDMA port of the node whose root directory is given.
func ReadNICs(root fs.FS) []schemas.NIC {
	var nics []schemas.NIC
	ports, _ := fs.Glob(root, rdmaClass+"/*/ports/*")
	for _, dir := range ports {
		device := path.Dir(path.Dir(dir))
		nic := schemas.NIC{
			Device:    path.Base(device),
			LinkLayer: readText(root, dir+"/link_layer"),
			Firmware:  readText(root, device+"/fw_ver"),
		}
		nic.Port, _ = strconv.Atoi(path.Base(dir))
		nic.State, nic.RateGbps = readLink(root, dir)
		if nic.LinkLayer == rdma.Ethernet {
			nic.Interface = readInterface(root, dir)
			// Only verbs tell a port's MTU, but that of RoCE follows from the interface's.
			mtu, _ := strconv.Atoi(readText(root, path.Join("sys/class/net", nic.Interface, "mtu")))
			nic.MTU = rdma.PathMTU(mtu)
		}
		nics = append(nics, nic)
	}
	return nics
}

func readLink(root fs.FS, dir string) (state string, rateGbps float64) {
	_, state, _ = strings.Cut(readText(root, dir+"/state"), ": ") // "4: ACTIVE"
	rate, _, _ := strings.Cut(readText(root, dir+"/rate"), " ")   // "400 Gb/sec (4X NDR)"
	rateGbps, _ = strconv.ParseFloat(rate, 64)
	return state, rateGbps
}

// readInterface takes the interface of the first GID that has one. That is
// entry 0, except in a container, which sees only the entries of its own interfaces.
func readInterface(root fs.FS, dir string) string {
	for _, index := range numberedFiles(root, dir+"/gid_attrs/ndevs") {
		name := readText(root, dir+"/gid_attrs/ndevs/"+strconv.Itoa(index))
		if name != "" {
			return name
		}
	}
	return ""
}

// numberedFiles lists the numbers that a directory's files are named by, in ascending order.
func numberedFiles(root fs.FS, dir string) []int {
	entries, _ := fs.ReadDir(root, dir)
	var numbers []int
	for _, entry := range entries {
		number, err := strconv.Atoi(entry.Name())
		if err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// GIDTables has the entries that are not empty, by the name of the port. A port is absent if its table cannot be read.
type GIDTables map[string][]rdma.GID

// ReadGIDs reads the tables of the ports that the library could use.
func ReadGIDs(root fs.FS, nics []schemas.NIC) GIDTables {
	tables := GIDTables{}
	for _, nic := range nics {
		dir := portDir(nic)
		indexes := numberedFiles(root, dir+"/gids")
		if !rdma.Usable(nic) || len(indexes) == 0 {
			continue
		}
		table := []rdma.GID{}
		for _, index := range indexes {
			gid := rdma.GID{Index: index}
			gid.Address, _ = netip.ParseAddr(readText(root, dir+"/gids/"+strconv.Itoa(index)))
			if !gid.Empty() {
				gid.Version = roceVersion(readText(root, dir+"/gid_attrs/types/"+strconv.Itoa(index)))
				table = append(table, gid)
			}
		}
		tables[rdma.Name(nic)] = table
	}
	return tables
}

func roceVersion(gidType string) int {
	switch gidType {
	case "IB/RoCE v1", "RoCE v1":
		return 1
	case "RoCE v2":
		return 2
	default:
		return 0
	}
}
