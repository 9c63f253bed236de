package check

import (
	"slices"
	"testing"

	"muster/schemas"
)

func TestChecksInContainers(t *testing.T) {
	withhold := func(n Node, from int) {
		n.Info.WithheldNICs = n.Info.NICs[from:]
		n.Info.NICs = n.Info.NICs[:from]
	}
	for name, test := range map[string]struct {
		change func([]Node)
		check  schemas.CheckName
		want   outcome
	}{
		"one image":      {func([]Node) {}, schemas.CheckImage, outcome{reason: "sha256:aa"}},
		"another digest": {func(n []Node) { n[1].Image.Digest = "sha256:bb" }, schemas.CheckImage, outcome{fails: "n1", reason: "sha256:bb"}},
		"no digest":      {func(n []Node) { n[1].Image.Digest = "" }, schemas.CheckImage, outcome{unknown: true}},
		"another architecture": {func(n []Node) {
			n[1].Image.Digest = "sha256:bb"
			n[1].Info.Machine.Arch = "aarch64"
		}, schemas.CheckImage, outcome{}},
		"the image's own firewall": {
			func(n []Node) { n[0].Info.Firewall.Active = []string{"ufw"} }, schemas.CheckFirewall, outcome{unknown: true, reason: "does not see"},
		},
		"no RDMA device was given": {func(nodes []Node) {
			for _, n := range nodes {
				withhold(n, 0)
			}
		}, schemas.CheckRDMAPorts, outcome{unknown: true, reason: "RDMA resource"}},
		"a named device was not given": {func(nodes []Node) {
			for _, n := range nodes {
				withhold(n, 1)
				n.Info.Vars["NCCL_IB_HCA"] = "=mlx5_0,mlx5_1"
			}
		}, schemas.CheckRDMAPorts, outcome{fails: "n0 n1 n2", reason: "may not open", note: "was not given"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := healthy()
			for i := range c.Nodes {
				c.Nodes[i].Image = &schemas.Image{Name: "site", Digest: "sha256:aa"}
			}
			test.change(c.Nodes)
			checks := c.Preflight()
			test.want.holds(t, checks[slices.IndexFunc(checks, func(check schemas.Check) bool { return check.Name == test.check })])
		})
	}
}
