package config

// Launch says how the workers are started.
type Launch struct{}

// chooseLauncher settles the launcher, before the cluster is read.
func chooseLauncher(*Sources) error { return nil }
