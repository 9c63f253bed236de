// Package examples embeds the example files, from which `muster init` starts a site's own.
package examples

import "embed"

// Files holds the example configs and the example cluster file.
//
//go:embed *.yaml kubernetes
var Files embed.FS
