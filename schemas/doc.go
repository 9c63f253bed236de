// Package schemas holds the types of muster's three documents (config, cluster
// file and run.json), the vocabulary they share, and their JSON Schemas.
//
// A run.json written by any release opens in every later one: fields are added,
// never renamed, removed or given another meaning.
package schemas

import "embed"

//go:embed *.schema.json
var files embed.FS

// JSONSchema returns the JSON Schema of "config", "cluster", "run" or "summary".
func JSONSchema(document string) ([]byte, error) {
	return files.ReadFile(document + ".schema.json")
}
