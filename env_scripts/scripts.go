// Package envscripts embeds the per-NIC env scripts for `muster init`.
package envscripts

import "embed"

// Files holds one script for each kind of site, named after it.
//
//go:embed *.sh
var Files embed.FS
