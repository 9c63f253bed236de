package report

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/config"
	"muster/config/launcher"
	"muster/schemas"
	"muster/schemas/words"
)

func (v *view) reproduceBlocks() []doc.Block {
	if v.Imported != nil {
		return v.importBlocks()
	}
	command := v.overall().command
	how := launcher.Recorded(v.Cluster).Reproduce
	if v.Cluster.Container != nil {
		// Without the file, the command would test the bare nodes.
		how.ClusterFile = true
		how.NotRecorded = joined(", ", how.NotRecorded, "the container's flags and command")
	}
	command += " config.yaml" + when(how.ClusterFile, " --cluster cluster.yaml") + when(how.Flag, " --launcher "+v.Cluster.Launcher)
	steps := "Save the files below, and run this command with " + joined(" ", toolName(v.Tool), how.Where) + "."
	missing := joined(", ", "Secret values", how.NotRecorded) + " and the text of env scripts are not recorded."
	// The releases that recorded no stages did not record these keys either.
	if how.ClusterFile && len(v.Stages) == 0 {
		missing += " That release also did not record the cluster file's env or a node's own env_script. The variables below show their effect."
	}
	blocks := []doc.Block{
		doc.Paragraph(steps + " " + missing),
		doc.Code{Text: "muster " + command},
		doc.Code{Caption: "config.yaml", Text: asYAML(v.writableConfig(), config.MarshalRecorded)},
	}
	if how.ClusterFile {
		blocks = append(blocks, doc.Code{Caption: "cluster.yaml", Text: asYAML(v.writableCluster(), underKey[schemas.Cluster]("cluster"))})
	}
	env := v.Environment
	blocks = append(blocks, doc.Facts{
		{Label: "Env script", Text: env.EnvScript, Note: when(env.EnvScriptSHA256 != "", "sha256 "+env.EnvScriptSHA256)},
		{Label: "Encryption", Text: when(env.TLS, "the library's sockets used TLS")},
	})
	return append(blocks, v.variableBlocks()...)
}

func (v *view) variableBlocks() []doc.Block {
	vars := v.Environment.CapturedVars
	if len(vars) == 0 {
		return nil
	}
	lines := each(slices.Sorted(maps.Keys(vars)), func(name schemas.Variable) string { return words.OneLine(string(name) + "=" + vars.Shown(name)) })
	return []doc.Block{doc.Code{Caption: "The variables that most nodes had", Text: strings.Join(lines, "\n")}}
}

func (v *view) importBlocks() []doc.Block {
	table := doc.Table{Columns: []doc.Column{
		{Title: "File", Kind: doc.Name}, {Title: "Format"}, {Title: "Written by", Kind: doc.Name}, {Title: "Measured", Kind: doc.Name},
	}}
	for _, file := range v.Imported.Files {
		table.Add([]doc.Cell{{Text: file.Path, Note: "sha256 " + file.SHA256}}, doc.Cells(spaced(file.Format), file.Tool, file.MeasuredAt))
	}
	blocks := []doc.Block{doc.Paragraph("muster import built this run from the files below. To measure again, use the tool that wrote them."), table}
	if thresholds := v.Config.Validation.Thresholds; len(thresholds) > 0 {
		text := asYAML(thresholds, underKey[schemas.Thresholds]("thresholds"))
		blocks = append(blocks, doc.Code{Caption: "The thresholds that they had to meet", Text: text})
	}
	return append(blocks, v.variableBlocks()...)
}

// writableConfig is the recorded config as a file may have it. It drops the keys that conflict with
// those that muster filled in, and names commits in place of branches, which may have moved since.
func (v *view) writableConfig() schemas.Config {
	writable := v.Config
	writable.Validation.ThresholdsFile = ""
	if len(writable.Run.Sizes) > 0 {
		writable.Run.StartSize, writable.Run.EndSize = 0, 0
	}
	writable.Stages = slices.Clone(writable.Stages)
	for i := range writable.Stages {
		entry := &writable.Stages[i]
		entry.Validation.ThresholdsFile = ""
		if len(entry.Run.Sizes) > 0 {
			entry.Run.StartSize, entry.Run.EndSize = 0, 0
		}
	}
	for _, s := range v.stages {
		if s.Comparison != nil && writable.AB.Git.Repository != "" {
			writable.AB.BaselineSHA = s.Comparison.Baseline.Commit
			writable.AB.Git.Head = s.Comparison.Candidate.Commit
		}
	}
	return writable
}

// writableCluster folds the neighbouring nodes that differ only in their host's number.
func (v *view) writableCluster() schemas.Cluster {
	cluster := schemas.Cluster{AllowSharedNodes: v.Cluster.AllowSharedNodes, Env: v.Cluster.Env, Container: v.Cluster.Container}
	// A file that listed this machine would make muster log in to it.
	if v.Cluster.Launcher == launcher.Local.Name {
		return cluster
	}
	if recorded := v.Cluster.Kubernetes; recorded != nil {
		// The nodes are listed with their racks, since their labels may have changed since.
		cluster.Kubernetes = new(*recorded)
		cluster.Kubernetes.NodeSelector = ""
		cluster.Kubernetes.RackLabel = ""
	}
	var hosts []string
	var settings schemas.Node
	flush := func() {
		for _, pattern := range words.Hosts(hosts) {
			node := settings
			node.Host = pattern
			cluster.Nodes = append(cluster.Nodes, node)
		}
		hosts = nil
	}
	for i, n := range v.Cluster.Nodes {
		own := schemas.Node{Name: when(n.Name != n.Host, n.Name), Rack: n.Rack, Env: n.Env, EnvScript: n.EnvScript}
		if i < len(v.Cluster.LaunchHosts) && v.Cluster.LaunchHosts[i] != n.Host {
			own.DataIP = v.Cluster.LaunchHosts[i]
		}
		if !reflect.DeepEqual(own, settings) {
			flush()
		}
		settings = own
		hosts = append(hosts, n.Host)
	}
	flush()
	return cluster
}

func underKey[T any](root string) func(T) string {
	return func(value T) string { return config.Marshal(root, value) }
}

// asYAML writes a part of a config or cluster file without its secrets.
func asYAML[T any](value T, marshal func(T) string) string {
	// Encoding as JSON redacts the secrets of a run that is still in memory.
	var recorded T
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &recorded)
	}
	if err != nil {
		return "# This cannot be written as YAML: " + err.Error()
	}
	return marshal(recorded)
}
