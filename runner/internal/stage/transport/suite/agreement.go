package suite

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
)

// defaultSplitDataMin is IB-CAST's, which it does not log.
const defaultSplitDataMin = 64 * kib

// A RankLog is a rank that takes part in a case, and what its log has told.
type RankLog struct {
	Rank int
	Node string
	ConnectionInfo
}

// An Agreement is what all logs agree on.
type Agreement struct {
	Wiring schemas.Wiring
	// SplitThreshold is 0 unless the queue pairs are known. WhyUnknown then says why.
	SplitThreshold schemas.Size
	WhyUnknown     string
	// Splits says that every log shows IB-CAST's scheduler splitting messages.
	Splits  bool
	Devices []string
}

// Agree takes nothing from a variable that only requests it, and nothing that ranks differ on.
func Agree(logs []RankLog) Agreement {
	agreement := Agreement{Splits: !slices.ContainsFunc(logs, func(w RankLog) bool { return !w.Scheduled || !w.Splits })}
	agreement.Wiring.FusedNICs, _ = agreed(logs, "the NICs of its device", func(w RankLog) int { return w.FusedNICs })
	agreement.Wiring.QueuePairs, agreement.WhyUnknown = agreed(logs, "the queue pairs of a connection", func(w RankLog) int { return w.QueuePairs })
	splitDataMin, whyUnknown := agreed(logs, "SPLIT_DATA_MIN", func(w RankLog) int { return int(cmp.Or(w.SplitDataMin, defaultSplitDataMin)) })
	agreement.SplitThreshold = schemas.Size(splitDataMin * agreement.Wiring.QueuePairs)
	agreement.WhyUnknown = cmp.Or(agreement.WhyUnknown, whyUnknown)
	for _, w := range logs {
		if w.Device != "" {
			agreement.Devices = append(agreement.Devices, w.Device)
		}
	}
	agreement.Devices = slices.Compact(slices.Sorted(slices.Values(agreement.Devices)))
	return agreement
}

// agreed returns the figure that all logs give, or else 0 and why there is none.
func agreed(logs []RankLog, what string, figure func(RankLog) int) (int, string) {
	if !slices.ContainsFunc(logs, func(w RankLog) bool { return figure(w) != 0 }) {
		return 0, "no rank's log tells " + what
	}
	first := logs[0]
	for _, w := range logs {
		if figure(w) != figure(first) {
			return 0, fmt.Sprintf("the ranks differ on %s: rank %d on %s logs %s, and rank %d on %s logs %s",
				what, first.Rank, first.Node, logged(figure(first)), w.Rank, w.Node, logged(figure(w)))
		}
	}
	return figure(first), ""
}

func logged(figure int) string {
	if figure == 0 {
		return "none"
	}
	return fmt.Sprint(figure)
}

// CheckWiring fails only against what the config expects: without that, the logs are evidence and no more.
func CheckWiring(logs []RankLog, expect schemas.Wiring) schemas.Check {
	check := schemas.Check{Name: schemas.CheckWiring, Status: schemas.Passed, Required: expect != schemas.Wiring{}}
	for _, w := range logs {
		for _, figure := range []struct {
			key            string
			seen, expected int
		}{{"queue_pairs", w.QueuePairs, expect.QueuePairs}, {"fused_nics", w.FusedNICs, expect.FusedNICs}} {
			if figure.expected != 0 && figure.seen != figure.expected {
				check.Status = schemas.Failed
				check.Nodes = append(check.Nodes, w.Node)
				check.Reason = cmp.Or(check.Reason, fmt.Sprintf("expect.%s is %d, but rank %d on %s logs %s", figure.key, figure.expected, w.Rank, w.Node, logged(figure.seen)))
			}
		}
	}
	agreement := Agree(logs)
	switch {
	case check.Status == schemas.Failed:
		check.Nodes = slices.Compact(check.Nodes)
	case agreement.WhyUnknown == "":
		check.Reason = fmt.Sprintf("every rank logs %d as the queue pairs of a connection", agreement.Wiring.QueuePairs)
	case check.Required:
		check.Reason = "every rank logs what the config expects"
		check.Notes = []string{agreement.WhyUnknown}
	default:
		check.Status = schemas.NotChecked
		check.Reason = agreement.WhyUnknown
	}
	return check
}

// CheckNetwork looks at the way that the library chose. bypassed says that some rank's is not the network.
func CheckNetwork(logs []RankLog) (check schemas.Check, bypassed bool) {
	check = schemas.Check{Name: schemas.CheckNetwork, Status: schemas.Passed, Reason: "every rank logs a channel through the network"}
	for _, w := range logs {
		switch w.Path {
		case "NET":
		case "":
			check.Status = schemas.NotChecked
			check.Reason = fmt.Sprintf("rank %d on %s logs no channel, as when NCCL_DEBUG_FILE takes the log elsewhere", w.Rank, w.Node)
		default:
			check.Status = schemas.NotChecked
			check.Reason = fmt.Sprintf("rank %d on %s reaches its peer by %s, not through the network; set NCCL_P2P_DISABLE=1 and NCCL_SHM_DISABLE=1", w.Rank, w.Node, w.Path)
			return check, true
		}
	}
	return check, false
}
