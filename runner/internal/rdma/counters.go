package rdma

import (
	"math"
	"strings"
	"sync"
)

// A Meaning says what it means that an error counter grew.
type Meaning int

const (
	// Benign counters count retries and congestion, which a healthy fabric has under load.
	Benign Meaning = iota
	// Fault counters grow only when a link or a connection has broken.
	Fault
	// BitErrors counters count damaged symbols or packets, of which a healthy link has a few.
	BitErrors
	// Flushes counters count the requests that were still posted when a connection was closed.
	Flushes
)

// A Counter is an error counter that a port may have.
type Counter struct {
	// File is below the port's directory in sysfs.
	File    string
	Meaning Meaning
	// Ceiling is the value at which the counter stops.
	Ceiling uint64
	// FlushFile names the counter of the flushed requests that this one counts too, if it does.
	FlushFile string
}

// Counters lists the error counters of the InfiniBand standard, and of the drivers mlx5, bnxt_re, ionic and rxe.
// A counter and its flushes are next to each other, so that the kernel serves both from one snapshot.
func Counters() []Counter { return counters() }

var counters = sync.OnceValue(func() []Counter {
	var all []Counter
	standard := func(name string, meaning Meaning, bits int) {
		all = append(all, Counter{File: "counters/" + name, Meaning: meaning, Ceiling: 1<<bits - 1})
	}
	driver := func(meaning Meaning, names string) {
		for name := range strings.FieldsSeq(names) {
			all = append(all, Counter{File: "hw_counters/" + name, Meaning: meaning, Ceiling: math.MaxUint64})
		}
	}
	completions := func(errors, flushes string) {
		driver(Fault, errors)
		all[len(all)-1].FlushFile = "hw_counters/" + flushes
		driver(Flushes, flushes)
	}

	standard("link_downed", Fault, 8)
	standard("link_error_recovery", Fault, 8)
	standard("local_link_integrity_errors", Fault, 4)
	standard("excessive_buffer_overrun_errors", Fault, 4)
	standard("symbol_error", BitErrors, 16)
	standard("port_rcv_errors", BitErrors, 16)
	standard("port_rcv_remote_physical_errors", BitErrors, 16)
	standard("port_xmit_discards", Benign, 16)

	// mlx5. Recent releases of bnxt_re have taken over most of these names.
	completions("req_cqe_error", "req_cqe_flush_error")
	completions("resp_cqe_error", "resp_cqe_flush_error")
	driver(Fault, `req_transport_retries_exceeded req_rnr_retries_exceeded req_remote_access_errors
		req_remote_invalid_request resp_remote_access_errors resp_local_length_error`)
	driver(BitErrors, "rx_icrc_encapsulated")
	driver(Benign, "out_of_sequence packet_seq_err implied_nak_seq_err local_ack_timeout_err rnr_nak_retry_err out_of_buffer")

	// bnxt_re.
	driver(Fault, `max_retry_exceeded unrecoverable_err bad_resp_err local_qp_op_err local_protection_err mem_mgmt_op_err
		remote_invalid_req_err remote_access_err remote_op_err res_mem_err res_tx_pci_err res_rx_pci_err`)
	driver(Benign, `recoverable_errors to_retransmits seq_err_naks_rcvd rnr_naks_rcvd oos_drop_count rx_out_of_buffer
		tx_roce_errors rx_roce_errors tx_roce_discards rx_roce_discards`)

	// ionic. The driver itself spells "outouf".
	completions("req_rx_cqe_err", "req_rx_cqe_flush")
	completions("resp_rx_cqe_err", "resp_rx_cqe_flush")
	driver(Fault, `req_tx_retry_excd_err req_rx_rmt_acc_err req_rx_rmt_req_err req_rx_oper_err req_tx_loc_acc_err
		req_tx_loc_oper_err req_tx_mem_mgmt_err resp_rx_loc_len_err resp_rx_loc_oper_err resp_rx_inval_request`)
	driver(Benign, `req_rx_pkt_seq_err req_rx_impl_nak_seq_err req_rx_rnr_retry_err resp_rx_outouf_seq resp_rx_outof_buf
		tx_rdma_ack_timeout tx_rdma_retx_pkts rx_rdma_mtu_discard_pkts`)

	// rxe.
	driver(Fault, "link_downed retry_exceeded_err retry_rnr_exceeded_err")
	driver(Benign, "completer_retry_err rcvd_seq_err out_of_seq_request rcvd_rnr_err send_rnr_err send_err")
	return all
})
