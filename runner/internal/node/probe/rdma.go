package probe

import (
	"io/fs"
	"path"
	"strconv"
	"strings"

	"muster/schemas"
)

const rdmaClass = "sys/class/infiniband"

func readNICs(root fs.FS) []schemas.NIC {
	var nics []schemas.NIC
	ports, _ := fs.Glob(root, rdmaClass+"/*/ports/*")
	for _, dir := range ports {
		device := path.Dir(path.Dir(dir))
		nic := schemas.NIC{Device: path.Base(device), LinkLayer: readText(root, dir+"/link_layer"), Firmware: readText(root, device+"/fw_ver")}
		nic.Port, _ = strconv.Atoi(path.Base(dir))
		_, nic.State, _ = strings.Cut(readText(root, dir+"/state"), ": ") // "4: ACTIVE"
		rate, _, _ := strings.Cut(readText(root, dir+"/rate"), " ")       // "400 Gb/sec (4X NDR)"
		nic.RateGbps, _ = strconv.ParseFloat(rate, 64)
		nics = append(nics, nic)
	}
	return nics
}

// errorCounters says of each counter whether any increase is a fault. The rest
// count retries and congestion, which a healthy fabric has under load.
var errorCounters = map[string]bool{
	"counters/link_downed": true, "counters/link_error_recovery": true, "counters/symbol_error": true,
	"counters/port_rcv_errors": true, "counters/local_link_integrity_errors": true,
	"counters/excessive_buffer_overrun_errors": true, "counters/port_rcv_remote_physical_errors": true,
	"hw_counters/req_cqe_error": true, "hw_counters/resp_cqe_error": true, "hw_counters/rx_icrc_encapsulated": true,
	"hw_counters/max_retry_exceeded": true, "hw_counters/unrecoverable_err": true,

	"counters/port_xmit_discards": false, "hw_counters/out_of_sequence": false, "hw_counters/packet_seq_err": false,
	"hw_counters/local_ack_timeout_err": false, "hw_counters/rnr_nak_retry_err": false, "hw_counters/out_of_buffer": false,
	"hw_counters/to_retransmits": false, "hw_counters/seq_err_naks_rcvd": false,
}

// Counter names an error counter of a port.
type Counter struct {
	Device string
	Port   int
	Name   string
	Fatal  bool
}

// Increase is how much a counter grew.
type Increase struct {
	Counter
	By uint64
}

func readCounters(root fs.FS, nics []schemas.NIC) map[Counter]uint64 {
	values := map[Counter]uint64{}
	for _, nic := range nics {
		for file, fatal := range errorCounters {
			text := readText(root, path.Join(rdmaClass, nic.Device, "ports", strconv.Itoa(nic.Port), file))
			if value, err := strconv.ParseUint(text, 10, 64); err == nil {
				values[Counter{nic.Device, nic.Port, path.Base(file), fatal}] = value
			}
		}
	}
	return values
}
