//go:build !linux

package main

// Only Linux runs workers. Elsewhere muster is the runner alone.
func workerMain([]string) (code int, played bool) { return 0, false }
