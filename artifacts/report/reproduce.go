package report

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func (v *view) reproduceBlocks() []doc.Block {
	if v.Imported != nil {
		return v.importBlocks()
	}
	command := "run"
	if slices.Contains([]string{commandPreflight, commandDiagnose, commandTransport, commandAB}, v.Command) {
		command = v.Command
	}
	remote := v.Cluster.Launcher != "local"
	blocks := []doc.Block{
		doc.Paragraph("With " + toolName(v.Tool) + ", save what follows under the names given. Secret values" + when(remote, ", the way to log in") +
			" and the text of env scripts are not recorded."),
		doc.Code{Text: "muster " + command + " config.yaml" + when(remote, " --cluster cluster.yaml")},
		doc.Code{Caption: "config.yaml", Text: asYAML("rccl", v.writableConfig())},
	}
	if remote {
		blocks = append(blocks, doc.Code{Caption: "cluster.yaml", Text: asYAML("cluster", v.writableCluster())})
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
	table := doc.Table{Columns: []doc.Column{{Title: "File", Kind: doc.Name}, {Title: "Format"}, {Title: "Written by", Kind: doc.Name}, {Title: "Measured", Kind: doc.Name}}}
	for _, file := range v.Imported.Files {
		table.Add([]doc.Cell{{Text: file.Path, Note: "sha256 " + file.SHA256}}, doc.Cells(spaced(file.Format), file.Tool, file.MeasuredAt))
	}
	blocks := []doc.Block{doc.Paragraph("muster import made this run of these files. To measure again, use the tool that wrote them."), table}
	if thresholds := v.Config.Validation.Thresholds; len(thresholds) > 0 {
		blocks = append(blocks, doc.Code{Caption: "The thresholds that they were held to", Text: asYAML("thresholds", thresholds)})
	}
	return append(blocks, v.variableBlocks()...)
}

// writableConfig drops what was filled in beside a key that a file may not combine it with.
func (v *view) writableConfig() schemas.Config {
	config := v.Config
	config.Validation.ThresholdsFile = ""
	return config
}

// writableCluster folds the nodes that differ only in their number.
func (v *view) writableCluster() schemas.Cluster {
	cluster := schemas.Cluster{AllowSharedNodes: v.Cluster.AllowSharedNodes}
	var pending []string
	var last schemas.Node
	flush := func() {
		for _, last.Host = range words.Hosts(pending) {
			cluster.Nodes = append(cluster.Nodes, last)
		}
		pending = nil
	}
	for i, n := range v.Cluster.Nodes {
		node := schemas.Node{Name: when(n.Name != n.Host, n.Name), Rack: n.Rack, Env: n.Env}
		if i < len(v.Cluster.LaunchHosts) && v.Cluster.LaunchHosts[i] != n.Host {
			node.DataIP = v.Cluster.LaunchHosts[i]
		}
		if node.Name != last.Name || node.DataIP != last.DataIP || node.Rack != last.Rack || !maps.Equal(node.Env, last.Env) {
			flush()
		}
		last, pending = node, append(pending, n.Host)
	}
	flush()
	return cluster
}

// asYAML goes by way of JSON, whose names are the files' keys and which redacts the secrets.
func asYAML[T any](root string, value T) string {
	var out strings.Builder
	text, err := json.Marshal(map[string]T{root: value})
	if err == nil {
		decoder, encoder := json.NewDecoder(bytes.NewReader(text)), yaml.NewEncoder(&out)
		decoder.UseNumber()
		encoder.SetIndent(2)
		err = encoder.Encode(yamlNode(decoder, ""))
	}
	if err != nil {
		return "# This cannot be written as YAML: " + err.Error()
	}
	return out.String()
}

// sizeKey matches the keys whose numbers, or whose keys, are counts of bytes.
var sizeKey = regexp.MustCompile(`^(\w+_size|sizes|step_bytes|small_up_to|bus_bw|latency_us)$`)

// yamlNode converts the next value, which stands under key, of valid JSON.
func yamlNode(decoder *json.Decoder, key string) *yaml.Node {
	token, _ := decoder.Token()
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = map[json.Delim]yaml.Kind{'{': yaml.MappingNode, '[': yaml.SequenceNode}[token]
		for decoder.More() {
			child := yamlNode(decoder, key)
			if node.Content = append(node.Content, child); node.Kind == yaml.MappingNode {
				node.Content = append(node.Content, yamlNode(decoder, child.Value))
			}
		}
		_, _ = decoder.Token()
		tidy(node, key)
	case string:
		node.Tag, node.Value = "!!str", token
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	default:
		node.Kind, node.Style = yaml.SequenceNode, yaml.FlowStyle // only lists are ever null
	}
	if bytes, err := strconv.ParseInt(node.Value, 10, 64); err == nil && sizeKey.MatchString(key) {
		node.Tag, node.Value = "", strings.ReplaceAll(schemas.Size(bytes).String(), " ", "")
	}
	return node
}

// tidy puts a list or a small mapping of plain values on one line, and drops the range that was filled in beside listed sizes.
func tidy(node *yaml.Node, key string) {
	const mostOnLine = 8
	nested := slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return child.Kind != yaml.ScalarNode })
	if !nested && (node.Kind == yaml.SequenceNode || len(node.Content) <= mostOnLine) {
		node.Style = yaml.FlowStyle
	}
	find := func(name string) int {
		for i := 0; i < len(node.Content); i += 2 {
			if node.Content[i].Value == name {
				return i
			}
		}
		return -1
	}
	for _, name := range []string{"start_size", "end_size"} {
		if i := find(name); key == "run" && i >= 0 && find("sizes") >= 0 {
			node.Content = slices.Delete(node.Content, i, i+2)
		}
	}
}
