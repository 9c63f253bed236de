package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"muster/schemas"
)

const cvsClusterFile = `{
	"_comment": "as CVS's suites share it", "username": "tester", "home_mount_dir_name": "users",
	"priv_key_file": "/{home-mount-dir}/{user-id}/.ssh/id_rsa", "orchestrator": {"of": ["another suite"]},
	"head_node_dict": {"mgmt_ip": "zeta"}, "env_vars": {"PATH": "/opt/bin:$PATH"},
	"node_dict": {"zeta": {"bmc_ip": "NA", "vpc_ip": "10.1.0.9"}, "_old": {}, "alpha": {"vpc_ip": "NA"}, "mid": {}}
}`

func TestACVSClusterFile(t *testing.T) {
	setup := mustLoad(t, "config.yaml", edited("/opt/site", "/{node-dir-name}/{user}/{home}"), "cluster.yaml", cvsClusterFile)
	want := &schemas.Cluster{
		SSH: schemas.SSH{User: "tester", KeyFile: "/users/tester/.ssh/id_rsa"}, Env: schemas.Env{"PATH": "/opt/bin:$PATH"},
		Nodes: []schemas.Node{{Host: "zeta", Name: "zeta", DataIP: "10.1.0.9"}, {Host: "alpha", Name: "alpha"}, {Host: "mid", Name: "mid"}},
	}
	if !reflect.DeepEqual(setup.Cluster, want) || setup.Config.Run.EnvScript != "/root/tester/{home}/env.sh" {
		t.Errorf("got %+v and %s", setup.Cluster, setup.Config.Run.EnvScript)
	}
	_, err := load(t, "config.yaml", clean, "cluster.yaml", strings.Replace(cvsClusterFile, "alpha", "{xx.xx.xx.xx|hostname}", 1))
	wantErrors(t, err, "cluster.yaml:5: node_dict.{xx.xx.xx.xx|hostname}: still holds a template's placeholder")
}

func TestAClusterFile(t *testing.T) {
	t.Setenv("HOME", "/home/here")
	cluster := mustLoad(t, "config.yaml", clean, "cluster.yaml", `cluster:
  ssh: {key_file: ~/.ssh/key, known_hosts: known}
  nodes:
    - r[1-2]gpu_[09-10,7]
    - {host: "10.0.0.[5-6]", name: "spare[1-2]", rack: 2}
    - fe80::1
`).Cluster
	var nodes []string
	for _, node := range cluster.Nodes {
		nodes = append(nodes, strings.TrimPrefix(node.Name+"="+node.Host, node.Host+"="))
	}
	if got := fmt.Sprint(nodes); got != "[r1gpu_09 r1gpu_10 r1gpu_7 r2gpu_09 r2gpu_10 r2gpu_7 spare1=10.0.0.5 spare2=10.0.0.6 fe80::1]" {
		t.Error(got)
	}
	if cluster.SSH.KeyFile != "/home/here/.ssh/key" || !filepath.IsAbs(string(cluster.SSH.KnownHosts)) {
		t.Errorf("got %+v", cluster.SSH)
	}
}

func TestMistakesInTheNodes(t *testing.T) {
	for nodes, want := range map[string]string{
		`[a]`:                              "config.yaml:3: rccl.run.num_ranks: 16 ranks at 8 per node need 2 nodes",
		`[]`:                               "has 0 entries",
		`[a, b, a]`:                        "nodes[2]: a is listed twice",
		`[a, "-oProxyCommand=x"]`:          "not a host name",
		`[a, {host: b, data_ip: "$(x)"}]`:  "not a host name",
		`[a, {host: b, name: "\e[2J"}]`:    "control character",
		`[a, {name: b}]`:                   "host: is required",
		`["a[2-1]"]`:                       "runs backwards",
		`["a[1-2"]`:                        "unmatched bracket",
		`["a[x]"]`:                         "not a range",
		`["a[1-999999999]"]`:               "more than 16384 nodes",
		`["a[1-999]b[1-999]"]`:             "more than 16384 nodes",
		`[{host: "a[1-2]", name: single}]`: "needs a range of 2",
	} {
		t.Run(nodes, func(t *testing.T) {
			_, err := load(t, "config.yaml", clean, "cluster.yaml", "cluster: {nodes: "+nodes+"}")
			wantErrors(t, err, want)
		})
	}
}

func FuzzCluster(f *testing.F) {
	f.Add(cvsClusterFile)
	f.Add(cvsContainerFile)
	f.Add("cluster:\n  nodes: [a, b]\n  container: {runtime: docker, image: a/b:1, flags: [--device, /dev/x], mounts: ['~/a:/b:ro']}\n")
	f.Add("cluster:\n  ssh: {user: u, port: 22}\n  nodes:\n    - a[01-03,7]\n    - {host: '::1', name: n, env: {A: b}}\n")
	f.Fuzz(func(t *testing.T, text string) {
		setup, err := Load(Sources{ConfigFile: inMemory(t, clean), ClusterFile: inMemory(t, text)})
		if err != nil || setup.Cluster == nil && setup.Container != nil {
			return
		}
		names := map[string]bool{}
		for _, node := range setup.Cluster.Nodes {
			names[node.Name] = true
			if !validHost(node.Host) || node.Name == "" {
				t.Fatalf("accepted %+v", node)
			}
		}
		if len(names) != len(setup.Cluster.Nodes) || len(names) < 2 || len(names) > maxNodes {
			t.Fatalf("accepted %d nodes with %d names", len(setup.Cluster.Nodes), len(names))
		}
	})
}
