package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// loadNodes loads a file of that name as --cluster, in the current directory.
func loadNodes(t *testing.T, name, text string) (*Setup, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Sources{ConfigFile: "config.yaml", ConfigText: clean, ClusterFile: name})
}

func hostsOf(setup *Setup) []string {
	var hosts []string
	for _, node := range setup.Cluster.Nodes {
		hosts = append(hosts, node.Host)
	}
	return hosts
}

func TestHostFiles(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("n1\r\nn2\r\n")
	for name, c := range map[string]struct{ text, want string }{
		"Open MPI":          {"n1 slots=8\nn2 slots=8\n", "n1 n2"},
		"more options":      {"n1\tslots = 8 max_slots=16\nn2 slots=8 max-slots=8 # new\n", "n1 n2"},
		"MPICH":             {"n1:8\n10.0.0.2:8\n", "n1 10.0.0.2"},
		"PBS":               {"n2\nn2\nn1\nn1\nn2", "n2 n1"},
		"pdsh":              {"# rack 1: nodes: 4\ngpu[01-02,7], spare,\n\n  gpu02\n", "gpu01 gpu02 gpu7 spare"},
		"ranges with slots": {"n[1-2]:8,m[1, 3]:4\nk[1-2] slots=8", "n1 n2 m1 m3 k1 k2"},
		"IPv6":              {"fe80::1\n[fe80::2]:8\n::1 slots=8\n", "fe80::1 fe80::2 ::1"},
		"Windows":           {"\ufeffn1 slots=8\r\nn2\r\n", "n1 n2"},
		"UTF-16":            {utf16, "n1 n2"},
		"carriage returns":  {"# nodes\rn1\rn2\r", "n1 n2"},
		"no-break spaces":   {"n1\u00a0slots=8\nn2\u00a0\n", "n1 n2"},
		"a Latin-1 comment": {"n1 # M\xfcnchen\nn2\n", "n1 n2"},
	} {
		t.Run(name, func(t *testing.T) {
			setup, err := loadNodes(t, "hosts", c.text)
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(hostsOf(setup), " "); got != c.want || setup.NodeSource != NodesFromList || setup.Config.Run.RanksPerNode != 8 {
				t.Errorf("got %s from source %d", got, setup.NodeSource)
			}
		})
	}
}

func TestAHostFileMayGiveOneUserAndPorts(t *testing.T) {
	setup, err := loadNodes(t, "hosts", "ops@n1:8\nn2 user=ops port=2222\n")
	if err != nil {
		t.Fatal(err)
	}
	if cluster := setup.Cluster; cluster.SSH.User != "ops" || cluster.Nodes[0].Port != 0 || cluster.Nodes[1].Port != 2222 {
		t.Errorf("got %+v", cluster)
	}
}

func TestMistakesInAHostFile(t *testing.T) {
	for line, want := range map[string]string{
		"n2 slots=many":      `"slots=many" is not a number of slots`,
		"n2 slots=0":         "remove the line to leave the node out",
		"n2 slot=8":          `"slot=8" is not an option`,
		"n2 slots=8 n3":      `"n3" is not an option`,
		"n2 port=70000":      "is not a port",
		"n2:2222":            "write port=2222",
		"n2:eight":           "no number of slots after its colon",
		"n2: 8":              "looks like YAML",
		"- n2":               "looks like YAML",
		"10.0.0.2 n2":        "has several words",
		"n2 8":               "has several words",
		"n2,8":               `"8" is not a host name`,
		"root@n2":            "n2 has another user than n1",
		"n1 port=2222":       "n1 is listed with two ports",
		"-n2":                "give --exclude",
		"#include more":      "does not follow #include",
		"n[2-":               "unmatched bracket",
		"$(reboot)":          "not a host name",
		"n[1-16384]x":        "more than 16384 nodes",
		"n[1-99999]\nn[1-2x": "more than 16384 nodes",
	} {
		t.Run(line, func(t *testing.T) {
			_, err := loadNodes(t, "hosts", "n1\n\n"+line+"\n")
			wantErrors(t, err, want)
			wantErrors(t, err, "hosts:3: ")
		})
	}
	_, err := loadNodes(t, "hosts", "# none yet\n")
	wantErrors(t, err, "hosts:1: the file names no host")
	_, err = loadNodes(t, "hosts.yaml", "n1\nn2\n")
	wantErrors(t, err, "hosts.yaml:1: there is no key `cluster`; if this is a list of hosts, give it a name that does not end in .yaml")
}

func TestRepeatedRangesAreBounded(t *testing.T) {
	var text strings.Builder
	for i := range 100 {
		fmt.Fprintf(&text, "n[1-16000] # %d\n", i)
	}
	_, err := loadNodes(t, "hosts", text.String())
	wantErrors(t, err, "hosts:63: ")
}

// Whatever is cut out of a cluster file, what is left is not a list of hosts, even if the file's name gives no hint.
func TestABrokenClusterFileIsNeverAHostFile(t *testing.T) {
	const text = "cluster:\n  ssh:\n    user: ops\n  nodes:\n    - n1\n    - n2\n"
	broken := []string{"cluster\n  nodes\n    n1\n    n2\n", "nodes\nn1\nn2\n", "My-site\n" + text, "```yaml\n" + text + "```\n", "[n1, n2]\n"}
	for start := range len(text) {
		// The last line stays, so that there is something left to recognize.
		for end := start; end <= strings.LastIndex(text, "\n    - "); end++ {
			broken = append(broken, text[:start]+text[end:])
		}
	}
	for _, text := range broken {
		if looksStructured(text) {
			continue
		}
		if _, entries := parseHostFile(newDocument("nodes"), text); entries != nil {
			t.Errorf("%q gives the hosts %v", text, entries)
		}
	}
	_, err := loadNodes(t, "nodes", "cluster:\n  nodes: [n1, n2\n")
	wantErrors(t, err, "not valid YAML")
	for text, want := range map[string]NodeSource{text: NodesFromClusterFile, cvsClusterFile: NodesFromCVSFile} {
		if setup, err := loadNodes(t, "nodes", text); err != nil || setup.NodeSource != want {
			t.Errorf("got %v, or another source than %d", err, want)
		}
	}
}

func TestAHostFileGivesEachHostOnceInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		var want, got []string
		for _, host := range rapid.SliceOfN(rapid.StringMatching(`[a-c][0-9]?(\.lab)?`), 1, 20).Draw(t, "hosts") {
			text.WriteString(host + rapid.SampledFrom([]string{"\n", ",", ":8\n", " slots=8\n", " # x: y\n\n"}).Draw(t, "end"))
			if !slices.Contains(want, host) {
				want = append(want, host)
			}
		}
		_, entries := parseHostFile(newDocument("hosts"), text.String())
		for _, entry := range entries {
			got = append(got, entry.Host)
		}
		if looksStructured(text.String()) || !slices.Equal(got, want) {
			t.Fatalf("%q gives %q", text.String(), got)
		}
	})
}

func TestAFileGivenAsHosts(t *testing.T) {
	if _, err := loadNodes(t, "machines", "n1\nn2\nmachines\n"); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir("n1", 0o700); err != nil {
		t.Fatal(err)
	}
	oneNode := edited("num_ranks: 16", "num_ranks: 8")
	for _, c := range []struct{ hosts, cluster, want string }{
		{"machines", "", `--hosts: "machines" is a file here, but --hosts takes the names of nodes; give the file to --cluster`},
		{"missing.txt", "", "is the name of a file"},
		{filepath.Join("etc", "nodes"), "", "is the name of a file"},
		{"^machines", "", `"machines" is the name of a file`},
		{"missing.txt", "machines", "is the name of a file"},
		{"machines", "machines", ""},
		{"machines,", "", ""},
		{"n1", "", ""},
	} {
		_, err := Load(Sources{ConfigFile: "config.yaml", ConfigText: oneNode, Hosts: c.hosts, ClusterFile: c.cluster})
		if c.want != "" {
			wantErrors(t, err, c.want)
		} else if err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// FuzzHostFile wants a mistake with its line, or else hosts that are valid nodes as they stand.
func FuzzHostFile(f *testing.F) {
	f.Add("n1 slots=8\nn[2-3]:8, fe80::1 # spare\n")
	f.Add("ops@n1 port=22\r\n[::1]:4 user=ops\n")
	f.Fuzz(func(t *testing.T, text string) {
		d := newDocument("hosts")
		_, entries := parseHostFile(d, text)
		if (len(entries) == 0) == (len(d.problems) == 0) || len(entries) > maxNodes {
			t.Fatalf("got %d hosts and %d mistakes", len(entries), len(d.problems))
		}
		if slices.ContainsFunc(d.problems, func(p problem) bool { return p.line < 1 }) {
			t.Fatalf("a mistake has no line: %v", d.problems)
		}
		nodes := expandNodes(d, entries)
		if len(nodes) != len(entries) {
			t.Fatalf("%v give the nodes %v: %v", entries, nodes, d.problems)
		}
		for i, node := range nodes {
			if node.Host != entries[i].Host {
				t.Fatalf("%q became %q", entries[i].Host, node.Host)
			}
		}
	})
}
