package config

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

// A NodeSource is the kind of input that has named the nodes. It decides where advice tells the user to make a change.
type NodeSource int

// The sources of nodes.
const (
	// NodesFromList is --hosts, a host file or a scheduler. None of them has keys for logging in.
	NodesFromList NodeSource = iota
	NodesFromClusterFile
	NodesFromCVSFile
)

func nodeSource(d *document) NodeSource {
	switch {
	case d == nil || d.root == nil:
		return NodesFromList
	case lookup(d.root, "node_dict") != nil:
		return NodesFromCVSFile
	default:
		return NodesFromClusterFile
	}
}

// readClusterFile reads the file of --cluster once, since it may be a pipe.
// For a host file it returns the nodes, and a document without a tree.
func readClusterFile(path string) (*document, schemas.Cluster, []nodeEntry) {
	d := newDocument(path)
	text, err := readText(path)
	switch {
	case err != nil:
		d.failf("", "cannot read the file: %v", err)
	case looksStructured(text):
		d.parse(text)
	case !hasStructuredExtension(path):
		cluster, entries := parseHostFile(d, text)
		return d, cluster, entries
	default:
		d.parse(text)
		if d.root != nil && len(d.root.Content) == 0 {
			d.failAt(d.root.Line, "", "there is no key `cluster`; if this is a list of hosts, give it a name that does not end in %s", filepath.Ext(path))
			d.root = nil
		}
	}
	return d, schemas.Cluster{}, nil
}

func hasStructuredExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

var (
	// structuredStart matches the first line of YAML or JSON, even if the colon of its first key is missing.
	structuredStart = regexp.MustCompile(`^(\{|-( |--|$)|%YAML|[\w"']+ *:(\s|$)|(cluster|nodes)$)`)
	// clusterKey matches a key that only a cluster file has.
	clusterKey = regexp.MustCompile(`(?m)^\s*(cluster|nodes) *:(\D|$)|"(cluster|node_dict)"`)
)

// looksStructured tells YAML and JSON, however broken, from a host file. It only chooses whose
// messages the user gets, since a host file refuses every line that has a key or a list item.
func looksStructured(text string) bool {
	// The other reader knows the remedy for NUL bytes.
	if strings.ContainsRune(text, 0) {
		return true
	}
	first := true
	for _, line := range hostFileLines(text) {
		content := withoutComment(line)
		if content == "" {
			continue
		}
		if first && structuredStart.MatchString(content) || clusterKey.MatchString(content) {
			return true
		}
		first = false
	}
	return false
}

func hostFileLines(text string) []string {
	return strings.Split(strings.ReplaceAll(text, "\r", "\n"), "\n")
}

func withoutComment(line string) string {
	content, _, _ := strings.Cut(line, "#")
	return strings.TrimSpace(content)
}

// A listedHost is one mention of a host in a host file.
type listedHost struct {
	user, host string
	port       int
}

// A hostFile collects the hosts of a file in the order of their first mention.
type hostFile struct {
	hosts  []listedHost
	byName map[string]listedHost
	// mentions counts repeated hosts too, which bounds the work that repeated ranges can cause.
	mentions int
}

// parseHostFile reads the host files of Open MPI, MPICH, PBS and pdsh.
func parseHostFile(d *document, text string) (schemas.Cluster, []nodeEntry) {
	file := hostFile{byName: map[string]listedHost{}}
	seen := map[string]bool{}
	for i, line := range hostFileLines(text) {
		if seen[line] {
			continue
		}
		seen[line] = true
		err := file.addLine(line)
		if err != nil {
			d.failAt(i+1, "", "%v", err)
		}
		if errors.Is(err, errTooManyNodes) || len(d.problems) > maxShown {
			break
		}
	}
	if len(d.problems) == 0 && len(file.hosts) == 0 {
		d.failAt(1, "", "the file names no host; write one on each line")
	}
	if len(d.problems) > 0 {
		return schemas.Cluster{}, nil
	}
	var entries []nodeEntry
	for _, listed := range file.hosts {
		entries = append(entries, nodeEntry{Node: schemas.Node{Host: listed.host, Port: listed.port}})
	}
	return schemas.Cluster{SSH: schemas.SSH{User: file.hosts[0].user}}, entries
}

var (
	// pdshInclude is not a comment to pdsh, so passing over it would lose nodes.
	pdshInclude = regexp.MustCompile(`^#include\s+\S+\s*$`)
	// optionStart matches the start of an option such as "slots=8", which Open MPI also takes as "slots = 8".
	optionStart = regexp.MustCompile(`[\s\p{Zs}]([\w-]+)\s*=\s*`)
)

func (f *hostFile) addLine(line string) error {
	if pdshInclude.MatchString(line) {
		return errors.New("muster does not follow #include; copy the hosts of that file into this one")
	}
	content := withoutComment(line)
	if content == "" {
		return nil
	}
	list, options := content, ""
	if start := optionStart.FindStringIndex(content); start != nil {
		list = content[:start[0]]
		options = optionStart.ReplaceAllString(content[start[0]:], " $1=")
	}
	defaults, err := parseHostOptions(options)
	if err != nil {
		return err
	}
	for _, word := range splitOutsideBrackets(list, func(r rune) bool { return r == ',' }) {
		if err := f.addWord(strings.TrimSpace(word), defaults); err != nil {
			return err
		}
	}
	return nil
}

// parseHostOptions returns the user and the port that the options of a line give to its hosts.
func parseHostOptions(options string) (listedHost, error) {
	const maxPort = 65535
	var listed listedHost
	for option := range strings.FieldsSeq(options) {
		key, value, _ := strings.Cut(option, "=")
		number, err := strconv.Atoi(value)
		switch strings.ToLower(key) {
		case "slots", "max_slots", "max-slots", "cpu", "count":
			// The config's ranks_per_node decides how many ranks a node gets.
			if err != nil || number < 1 {
				return listed, fmt.Errorf("%q is not a number of slots; write %s=8, or remove the line to leave the node out", option, key)
			}
		case "port":
			if err != nil || number < 1 || number > maxPort {
				return listed, fmt.Errorf("%q is not a port; write a number from 1 to %d", option, maxPort)
			}
			listed.port = number
		case "user", "username":
			listed.user = value
		default:
			return listed, fmt.Errorf("%q is not an option that muster takes; remove it, or use slots=, port= or user=", option)
		}
	}
	return listed, nil
}

// addWord takes "[user@]hosts[:slots]", where the hosts may hold ranges.
func (f *hostFile) addWord(word string, listed listedHost) error {
	switch {
	case word == "":
		return nil
	case strings.HasPrefix(word, "- "), strings.HasSuffix(word, ":"), strings.Contains(word, ": "):
		return fmt.Errorf("%q looks like YAML, but the file does not start with `cluster:`; add that, or write only a host on this line", word)
	case strings.HasPrefix(word, "-"), strings.HasPrefix(word, "^"):
		return fmt.Errorf("%q is not a host; to leave a node out, remove it from the file or give --exclude", word)
	case len(splitOutsideBrackets(word, isListSeparator)) > 1:
		// The second word may be another name of the same host, as in /etc/hosts.
		return fmt.Errorf("%q has several words; write one host on each line or put commas between hosts, and start a comment with #", word)
	}
	if at := strings.LastIndex(word, "@"); at >= 0 {
		listed.user, word = word[:at], word[at+1:]
	}
	pattern, err := withoutSlots(word)
	if err != nil {
		return err
	}
	hosts, err := expandHosts(pattern, maxNodes)
	if err != nil {
		return err
	}
	for _, listed.host = range hosts {
		if err := f.add(listed); err != nil {
			return err
		}
	}
	return nil
}

// withoutSlots takes MPICH's ":8" from the end of a host.
func withoutSlots(word string) (string, error) {
	// Other tools write a port there, and no node has more slots than this.
	const maxSlots = 1024
	if _, err := netip.ParseAddr(word); err == nil {
		return word, nil
	}
	if address, err := netip.ParseAddrPort(word); err == nil && address.Addr().Is6() && address.Port() <= maxSlots {
		return address.Addr().String(), nil
	}
	colon := strings.LastIndex(word, ":")
	if colon < 0 {
		return word, nil
	}
	slots, err := strconv.Atoi(word[colon+1:])
	switch {
	case err != nil || slots < 1:
		return "", fmt.Errorf("%q has no number of slots after its colon; write a host as n1 or n1:8", word)
	case slots > maxSlots:
		return "", fmt.Errorf("%q has %d slots; if that is its SSH port, write port=%[2]d after the host", word, slots)
	}
	return word[:colon], nil
}

func (f *hostFile) add(listed listedHost) error {
	f.mentions++
	earlier, repeated := f.byName[listed.host]
	switch {
	case f.mentions > maxValues, !repeated && len(f.hosts) == maxNodes:
		return errTooManyNodes
	case !validHost(listed.host), strings.Trim(listed.host, "0123456789") == "":
		return fmt.Errorf("%q is not a host name or IP address; write a host as n1, n1:8 or n1 slots=8", listed.host)
	case len(f.hosts) > 0 && listed.user != f.hosts[0].user:
		return fmt.Errorf("%s has another user than %s; write the same user for every host, or none and set User in ~/.ssh/config", listed.host, f.hosts[0].host)
	case repeated && listed != earlier:
		return fmt.Errorf("%s is listed with two ports; remove one, or write a YAML cluster file that gives each its own `name`", listed.host)
	case !repeated:
		f.hosts = append(f.hosts, listed)
		f.byName[listed.host] = listed
	}
	return nil
}

// refuseFileAsHosts records a mistake if the value of --hosts names a file, and reports whether it did.
func refuseFileAsHosts(d *document, hosts string) bool {
	// pdsh and ClusterShell put a caret before the name of a file.
	path := strings.TrimPrefix(hosts, "^")
	info, err := os.Stat(path)
	switch {
	case path != hosts, strings.Contains(path, "/"), hasStructuredExtension(path), filepath.Ext(path) == ".txt":
		d.failf("", "%q is the name of a file, but --hosts takes the names of nodes; give the file to --cluster", path)
	case err == nil && !info.IsDir():
		d.failf("", "%q is a file here, but --hosts takes the names of nodes; give the file to --cluster, or write %q if a node has that name", path, path+",")
	default:
		return false
	}
	return true
}
