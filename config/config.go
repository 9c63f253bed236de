// Package config reads a config and a cluster file into typed, checked values.
// It reports all mistakes at once, each with its file, line and key.
package config

import (
	"cmp"
	"time"

	"muster/schemas"
)

// Limits on input, far above real use, so that a slip is refused at once.
const (
	maxFileBytes = 8 << 20
	maxValues    = 1_000_000 // after aliases are expanded
	maxNodes     = 16_384
	maxCases     = 10_000
	maxSizes     = 4096
	maxRows      = 2_000_000
	maxSize      = schemas.Size(1 << 40)
	maxDuration  = 1000 * time.Hour
)

// DefaultRemoteWorkDir is where a node keeps muster's binary unless the config names another directory.
const DefaultRemoteWorkDir = "{home}/.cache/muster"

// Sources names what to load.
type Sources struct {
	ConfigFile string
	// ConfigText, unless empty, is read in place of ConfigFile, which then only names it.
	ConfigText string
	// Hosts is a list such as "gpu[01-16],spare". With a ClusterFile, it picks nodes from that file.
	ClusterFile string
	Hosts       string
	// Local says that without a cluster the run takes place on this machine,
	// so the config must fit on one node.
	Local bool
	// Kind is set by a command that runs one kind of stage alone. The config then
	// needs only the keys of that kind, and its stages of other kinds are left out.
	Kind schemas.StageKind
	// OutputDir, unless empty, takes the place of artifacts.output_dir.
	OutputDir string
	// Launch and Exclusion may be nil.
	Launch    *Launch
	Exclusion *Exclusion
}

// Setup is a config and a cluster that fit together. [Setup.Plan] gives its stages.
type Setup struct {
	// Config has every default and threshold filled in.
	Config schemas.Config
	// Cluster has one entry for each node. It is nil for a run on this machine without a cluster file.
	Cluster *schemas.Cluster
	// NodeSource says what kind of input has named the nodes.
	NodeSource NodeSource
	// Container has every default filled in. It is nil if the workers run on the bare nodes.
	Container *schemas.Container
	// NotPicked names the nodes of the cluster file that --hosts has left out.
	NotPicked []string
	// Cases are in the order of the config, with id, key, name and parameters.
	Cases []schemas.Case
	// LocalScript is the content of env_script_local.
	LocalScript string
	// SideScripts has the content of the local env script of each side of `muster ab`. It is nil if the config has no sides.
	SideScripts map[schemas.Side]string
	// TLSKey is the content of tls.key_file.
	TLSKey string
	// Launch says how the workers are started.
	Launch Launch
	// Exclusion is nil unless nodes were left out.
	Exclusion *schemas.Exclusion

	// stages is nil if the fields above are all that the one stage needs.
	stages   []Stage
	allNodes bool
}

// Load reads and checks the sources. Its error lists every mistake, one a line.
func Load(sources Sources) (*Setup, error) {
	var setup Setup
	setup.Launch = *cmp.Or(sources.Launch, &Launch{})
	sources.Launch = &setup.Launch // the caller's stays as it is
	loaded, err := loadCluster(sources)
	if err != nil {
		return nil, err
	}
	setup.Cluster = loaded.cluster
	setup.NodeSource = nodeSource(loaded.document)
	setup.Container = loaded.container
	setup.NotPicked = loaded.notPicked
	clusterDoc, names := loaded.document, loaded.names

	doc := readConfig(sources)
	documents := []*document{doc, clusterDoc, loaded.template, loaded.pick}
	if doc.root != nil && !refuseOtherLayouts(doc) {
		l := loader{sources: sources, names: names, clusterDoc: clusterDoc}
		documents = append(documents, l.load(doc, &setup)...)
	}
	if err := report(documents); err != nil {
		return nil, err
	}
	return &setup, nil
}

func readConfig(sources Sources) *document {
	if sources.ConfigText == "" {
		return readDocument(sources.ConfigFile)
	}
	d := newDocument(sources.ConfigFile)
	d.parse(sources.ConfigText)
	return d
}

func defaults() schemas.Config {
	return schemas.Config{
		Run: schemas.RunConfig{
			Backend: schemas.Auto, DataType: schemas.Float, Op: schemas.Sum,
			StepFactor: 2, Warmups: 10, Iterations: 20, Cycles: 1,
			Timeouts: schemas.Timeouts{
				Connect:   schemas.Duration(20 * time.Second),
				Init:      schemas.Duration(120 * time.Second),
				Progress:  schemas.Duration(120 * time.Second),
				Heartbeat: schemas.Duration(10 * time.Second),
			},
		},
		AB:         abDefaults(),
		Validation: schemas.ValidationConfig{Tolerance: 0.05, Placement: schemas.PlacementAuto},
		Artifacts:  schemas.ArtifactsConfig{RemoteWorkDir: DefaultRemoteWorkDir, Reports: []schemas.ReportFormat{}},
	}
}
