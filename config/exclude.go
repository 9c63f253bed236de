package config

// Exclusion names nodes to leave out.
type Exclusion struct{}

// excludeNodes takes nodes out of the cluster, and returns the document of the list, if any.
func excludeNodes(*document, *Setup, Exclusion) *document { return nil }
