package schemas

import "slices"

// Gate reports whether checks of this name come from thresholds.
func (n CheckName) Gate() bool {
	return slices.Contains([]CheckName{CheckBusBW, CheckLatency, CheckBWDip, CheckLatencyDip}, n)
}

// FailedOnlyGates reports whether the case ran soundly, and failed only because it missed thresholds.
func (c Case) FailedOnlyGates() bool {
	failed := func(gate bool) bool {
		return slices.ContainsFunc(c.Checks, func(check Check) bool { return check.Status == Failed && check.Name.Gate() == gate })
	}
	return c.Status == CaseFailed && c.Failure == nil && failed(true) && !failed(false)
}
