// Command worker is the part of muster that runs on a node. .ci/build appends it to
// muster's program, which then sends it to the nodes in place of its whole self.
package main

import (
	"fmt"
	"os"

	"muster/runner/worker"
)

func main() {
	code, handled := worker.Main(os.Args[1:])
	if !handled {
		fmt.Fprintln(os.Stderr, "This file is only muster's worker, which muster starts by itself.")
		code = 2
	}
	os.Exit(code)
}
