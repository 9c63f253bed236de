//go:build !linux

package gpu

import "time"

// Nodes run Linux. These let a runner on another system share the workloads' types.

func bindNear(string) string { return "" }

func pause(d time.Duration) { time.Sleep(d) }
