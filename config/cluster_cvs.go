package config

import (
	"cmp"
	"slices"
	"strings"

	"muster/schemas"
)

// cvsCluster is the part of CVS's cluster.json that muster needs. Its other
// suites add keys of their own, so unknown keys are passed over.
type cvsCluster struct {
	Username string       `json:"username"`
	KeyFile  schemas.Path `json:"priv_key_file"`
	Env      schemas.Env  `json:"env_vars" config:"nullable"`
	Nodes    map[string]struct {
		VPCIP string `json:"vpc_ip" config:"nullable"`
	} `json:"node_dict" config:"required"`
}

func decodeCVSCluster(d *document, names *placeholders) (schemas.Cluster, []nodeEntry) {
	for key, name := range map[string]*string{
		"username": &names.user, "home_mount_dir_name": &names.homeMountDir, "node_dir_name": &names.nodeDir,
	} {
		if value := lookup(d.root, key); value != nil && !isNull(value) {
			*name = cmp.Or(defaultPlaceholders().fill(value.Value), *name)
		}
	}
	var file cvsCluster
	decoder := &decoder{document: d, names: *names, lenient: true}
	decoder.decodeRoot(&file)
	d.localize("priv_key_file", &file.KeyFile, d.dir())

	var entries []nodeEntry
	for host, node := range file.Nodes {
		if strings.EqualFold(node.VPCIP, "NA") {
			node.VPCIP = ""
		}
		entries = append(entries, nodeEntry{schemas.Node{Host: host, DataIP: node.VPCIP}, entry(d, "node_dict", host)})
	}
	slices.SortFunc(entries, func(a, b nodeEntry) int { return d.order[a.path] - d.order[b.path] })
	if len(entries) == 0 && d.sound("node_dict") {
		d.failf("node_dict", "is empty; list at least one node")
	}
	cluster := schemas.Cluster{SSH: schemas.SSH{User: file.Username, KeyFile: file.KeyFile}, Env: file.Env}
	decodeCVSContainer(d, *names, &cluster)
	return cluster, entries
}
