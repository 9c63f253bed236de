// Package worker is the entry to muster's side on a node. It is exported for
// cmd/muster only, and is not meant for other programs.
package worker

import "muster/runner/internal/node/worker"

// Main runs the hidden role that a program's arguments name, such as the worker
// or a rank, and returns its exit code. If they name none, handled is false.
func Main(args []string) (code int, handled bool) { return worker.Main(args) }
