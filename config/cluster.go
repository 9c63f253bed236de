package config

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"muster/config/launcher"
	"muster/schemas"
)

// A nodeEntry is a node as written, with ranges unexpanded, and its key path.
type nodeEntry struct {
	schemas.Node
	path string
}

// A loadedCluster is the result of reading the nodes.
type loadedCluster struct {
	// cluster is nil for a run on this machine, and if a mistake leaves the nodes in doubt.
	cluster *schemas.Cluster
	// container is known even if the nodes are not.
	container *schemas.Container
	// document holds the mistakes. It is nil for a run on this machine without a cluster file.
	document *document
	// template holds the mistakes of the pod template, if there is one.
	template *document
	// pick holds the mistakes of --hosts beside a cluster file, and notPicked names the nodes that it leaves out.
	pick      *document
	notPicked []string
	// names are the values of the placeholders, some of which a cluster file can set.
	names placeholders
}

// loadCluster reads the nodes, and records the chosen launcher in sources.Launch.
// An error means that this launcher cannot be used.
func loadCluster(sources Sources) (loadedCluster, error) {
	names := defaultPlaceholders()
	d, cluster, entries := readCluster(sources, &names)
	namesNodes := len(entries) > 0 || sources.Hosts != ""
	template, templateDoc := loadKubernetes(d, &cluster, namesNodes)
	sources.Launch.PodTemplate = template
	hasMistakes := d.hasProblems() || templateDoc.hasProblems()
	allocation, err := chooseLauncher(sources, launcher.Request{Cluster: cluster, NamesNodes: namesNodes || hasMistakes, HasMistakes: hasMistakes})
	if err != nil {
		return loadedCluster{}, err
	}
	if d == nil && allocation == nil {
		return loadedCluster{names: names}, nil
	}
	if d == nil {
		d = newDocument(allocation.Title)
	}
	checkContainerLauncher(d, cluster.Container, sources)
	if len(entries) == 0 {
		entries = impliedNodes(sources, allocation)
	}
	cluster.Nodes = expandNodes(d, entries)
	cluster.AllowSharedNodes = cluster.AllowSharedNodes || sources.Launch.AllowSharedNodes
	loaded := loadedCluster{container: cluster.Container, document: d, template: templateDoc, names: names}
	// Without a job or --hosts, a preview of a file that has only a container leaves the number of nodes open.
	nodesAreOpen := !namesNodes && allocation == nil && !sources.Local
	if hasMistakes || nodesAreOpen {
		return loaded, nil
	}
	if sources.ClusterFile != "" && sources.Hosts != "" && len(d.problems) == 0 {
		loaded.pick = newDocument("--hosts")
		cluster.Nodes, loaded.notPicked = pickNodes(loaded.pick, cluster.Nodes, sources.Hosts)
		if len(loaded.pick.problems) > 0 {
			return loaded, nil
		}
		// A message about too few nodes must say that only these were counted.
		d.file += " within --hosts"
	}
	if allocation != nil {
		cluster.Nodes = keepAllocated(d, allocation, cluster.Nodes, sources.Hosts != "")
	}
	if len(d.problems) == 0 {
		loaded.cluster = &cluster
	}
	return loaded, nil
}

// impliedNodes are the nodes of a run whose cluster file, if it has one, lists none.
func impliedNodes(sources Sources, allocation *launcher.Allocation) []nodeEntry {
	hosts := []string{cmp.Or(sources.Hosts, "localhost")}
	if allocation != nil {
		hosts = allocation.Hosts
	}
	var entries []nodeEntry
	for _, host := range hosts {
		entries = append(entries, nodeEntry{Node: schemas.Node{Host: host}})
	}
	return entries
}

// pickNodes keeps the nodes that a list means, in the file's order, and names the others.
func pickNodes(d *document, nodes []schemas.Node, list string) (picked []schemas.Node, others []string) {
	isNode := func(node schemas.Node) bool { return node.Name == list || node.Host == list }
	if !slices.ContainsFunc(nodes, isNode) && refuseFileAsHosts(d, list) {
		return nil, nil
	}
	wanted := findNodes(d, nodes, []string{list})
	for _, node := range nodes {
		if wanted[node.Name] {
			picked = append(picked, node)
		} else {
			others = append(others, node.Name)
		}
	}
	return picked, others
}

// readCluster decodes the cluster file, or else --hosts. The document is nil if neither is given.
func readCluster(sources Sources, names *placeholders) (d *document, cluster schemas.Cluster, entries []nodeEntry) {
	switch {
	case sources.Hosts != "" && sources.ClusterFile == "":
		d = newDocument("--hosts")
		if !refuseFileAsHosts(d, sources.Hosts) {
			entries = []nodeEntry{{Node: schemas.Node{Host: sources.Hosts}}}
		}
	case sources.ClusterFile != "":
		d, cluster, entries = readClusterFile(sources.ClusterFile)
		if d.root == nil {
			break
		}
		decode := decodeCluster
		if lookup(d.root, "node_dict") != nil {
			decode = decodeCVSCluster
		}
		cluster, entries = decode(d, names)
	}
	return d, cluster, entries
}

func decodeCluster(d *document, names *placeholders) (schemas.Cluster, []nodeEntry) {
	// The user is read first, since other values may refer to it.
	if user := lookup(lookup(lookup(d.root, "cluster"), "ssh"), "user"); user != nil {
		names.user = names.fill(user.Value)
	}
	var file struct {
		Cluster schemas.Cluster `json:"cluster" config:"required"`
	}
	d.decode(&file, *names)
	cluster := file.Cluster
	d.checkBounds("cluster", cluster)
	checkContainer(d, cluster.Container)
	mayOmitNodes := d.has(kubernetesPath) || d.has("cluster.container")
	if !d.has("cluster.nodes") && !mayOmitNodes && d.sound("cluster.nodes") {
		d.failf("cluster.nodes", "is required; add it")
	}
	d.localize("cluster.ssh.key_file", &cluster.SSH.KeyFile, d.dir())
	d.localize("cluster.ssh.known_hosts", &cluster.SSH.KnownHosts, d.dir())
	d.localize("cluster.ssh.config_file", &cluster.SSH.ConfigFile, d.dir())

	entries := make([]nodeEntry, len(cluster.Nodes))
	for i, node := range cluster.Nodes {
		entries[i] = nodeEntry{node, item("cluster.nodes", i)}
	}
	return cluster, entries
}

func expandNodes(d *document, entries []nodeEntry) []schemas.Node {
	var nodes []schemas.Node
	taken := map[string]bool{}
	for _, e := range entries {
		if !d.sound(e.path) {
			continue
		}
		hosts, err := expandHosts(e.Host, maxNodes-len(nodes))
		if err != nil {
			d.failf(e.path, "%v", err)
			return nil
		}
		names := d.expandForHosts(hosts, child(e.path, "name"), e.Name)
		dataIPs := d.expandForHosts(hosts, child(e.path, "data_ip"), e.DataIP)
		for i, host := range hosts {
			node := e.Node
			node.Host = host
			node.Name = cmp.Or(names[i], host)
			node.DataIP = dataIPs[i]
			switch {
			case !validHost(host):
				d.failf(e.path, "%q is not a host name or IP address; the user and the port have keys of their own", host)
			case node.DataIP != "" && !validHost(node.DataIP):
				d.failf(child(e.path, "data_ip"), "%q is not a host name or IP address; correct it", node.DataIP)
			case strings.ContainsFunc(node.Name, unicode.IsControl):
				d.failf(child(e.path, "name"), "%q has a control character; remove it", node.Name)
			case taken[node.Name]:
				d.failf(e.path, "%s is listed twice; remove one, or give each its own `name`", node.Name)
			}
			if !d.sound(e.path) {
				break
			}
			taken[node.Name] = true
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// expandForHosts gives each of the hosts its own value of an optional key.
func (d *document) expandForHosts(hosts []string, path, pattern string) []string {
	switch {
	case pattern == "":
		return make([]string, len(hosts))
	case len(hosts) == 1:
		return []string{pattern}
	}
	values, err := expandHosts(pattern, maxNodes)
	if err != nil || len(values) != len(hosts) {
		d.failf(path, "`host` stands for %d nodes, so this needs a range of %[1]d too", len(hosts))
		return make([]string, len(hosts))
	}
	return values
}

// Real clusters have names such as gpu_01, which the DNS rules would refuse.
var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || len(host) <= 253 && hostName.MatchString(host)
}
