package convert

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"muster/schemas/words"
)

// A heading is a kind of note.
type heading string

const (
	toDo       heading = "To do before you run it"
	differs    heading = "Carried over, with a difference"
	notCarried heading = "Not carried over"
)

type note struct {
	heading    heading
	path, text string
}

// note says something about a key, if the file has that key.
func (r *reader) note(h heading, f field, format string, args ...any) {
	if f.node != nil {
		r.notes = append(r.notes, note{heading: h, path: f.path, text: fmt.Sprintf(format, args...)})
	}
}

// noteUnreadKeys runs last, so that no key is dropped without a word.
func (r *reader) noteUnreadKeys() {
	for _, s := range r.sections {
		for _, f := range s.fields {
			if !s.read[f.key] {
				r.note(notCarried, f, "%s", reasonToLeaveOut(f))
			}
		}
	}
}

func reasonToLeaveOut(f field) string {
	if !strings.HasPrefix(f.path, "rccl.") {
		return unknownKey
	}
	switch f.key {
	case "mpi_pml", "mpi_dir", "mpi_path_var", "mpi_oob_port", "oob_port", "ucx_tls", "net_dev_list", "ib_rx_queue_len", "hcoll_enable_mcast_all":
		return "muster uses neither MPI nor UCX."
	case "rccl_tests_dir", "rccl_dir":
		return "muster calls RCCL itself, and needs no rccl-tests."
	case "rocm_path_var", "rccl_path_var":
		return "The env script says where ROCm and RCCL are, in ROCM_PATH and RCCL_HOME."
	case "rccl_result_file", "pairwise_results_file":
		return "All results go to one run.json under artifacts.output_dir, on the machine where you start muster."
	case "cvs_exec_timeout":
		return "muster does not limit the length of a run. It ends a case that makes no progress for run.timeouts.progress."
	case "cluster_snapshot_debug", "verify_ecc_delta", "verify_ecc_blocks":
		return "muster always compares the nodes' error counters before and after the work."
	case "nic_model":
		return "CVS uses it only to choose among the limits in `results`."
	case "output_algo_proto_channels":
		return "muster's results do not show which algorithm, protocol and channels RCCL chose."
	case "golden_reference_json_file", "heatmap_title":
		return "To compare a run with a reference, use `muster compare`."
	case "gpu_count_list":
		return "Add a stage with its own run.num_ranks for each number of GPUs."
	default:
		return unknownKey
	}
}

const unknownKey = "muster convert does not know this key."

// noteLines words the notes. Keys with the same note share one entry, and text from the file cannot start a line of its own.
func (r *reader) noteLines() []string {
	lines := []string{"Converted from " + words.OneLine(r.file) + "."}
	for _, h := range []heading{toDo, differs, notCarried} {
		var texts []string
		paths := map[string][]string{}
		seen := map[note]bool{}
		for _, n := range r.notes {
			if n.heading != h || seen[n] {
				continue
			}
			seen[n] = true
			if paths[n.text] == nil {
				texts = append(texts, n.text)
			}
			paths[n.text] = append(paths[n.text], n.path)
		}
		if len(texts) > 0 {
			lines = append(lines, "", string(h)+":")
		}
		for _, text := range texts {
			lines = append(lines, wrap(strings.Join(paths[text], ", "), "  ")...)
			lines = append(lines, wrap(text, "      ")...)
		}
	}
	return append(lines, "")
}

func wrap(text, indent string) (lines []string) {
	const width = 110
	line := ""
	for word := range strings.FieldsSeq(words.OneLine(text)) {
		if line != "" && utf8.RuneCountInString(indent+line+word) > width {
			lines = append(lines, indent+strings.TrimSpace(line))
			line = ""
		}
		line += word + " "
	}
	return append(lines, indent+strings.TrimSpace(line))
}

func comment(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.TrimSpace("# "+line) + "\n")
	}
	return text.String()
}
