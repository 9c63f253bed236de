package main

import (
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

const cvsFixtures = "internal/convert/testdata/"

func TestConvertPrintsAConfigThatValidates(t *testing.T) {
	b := parallelBed(t)
	rccl := b.write("rccl.json", testbed.Read(t, cvsFixtures+"rccl.json"))
	host := b.write("host.json", testbed.Read(t, cvsFixtures+"host.json"))
	for _, file := range []string{rccl, host} {
		b.muster("validate", file).exits(2).says("`muster convert " + file + "`")
	}
	o := b.muster("convert", rccl, host).exits(0)
	o.expect(strings.Contains(o.stderr, "rccl.mpi_params.mpi_pml"), "stderr does not name the key that was left out")
	b.muster("validate", b.write("config.yaml", o.stdout), "--hosts", "n[1-5]").exits(0).says("4 stages")

	template := b.write("template.json", strings.Replace(testbed.Read(t, rccl), "/home", "<changeme>/home", 1))
	o = b.muster("convert", template).exits(2).says("not valid until you edit", "rccl.run.env_script: still holds")
	o.expect(strings.Contains(o.stdout, "\nrccl:\n"), "the config was not printed")

	large := b.write("large.json", strings.Repeat(" ", 8<<20)+"{}")
	o = b.muster("convert", rccl, large, "missing.json").exits(2).says("larger than the limit of 8 MiB", "missing.json: cannot read")
	o.expect(o.stdout == "", "a part of the config was printed")
}

func TestAConvertedConfigRunsAndHoldsItsLimits(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	for limit, code := range map[string]int{"0.0000001": 0, "9000": 1} {
		cvs := b.write("cvs.json", `{"rccl": {"mpi_params": {"no_of_nodes": "2", "no_of_local_ranks": "1"},
			"rccl_test_params": {"rccl_collective": ["all_gather_perf"], "end_msg_size": "2k", "no_of_iterations": "2"},
			"cvs_params": {"pairwise_min_bw": "`+limit+`"}, "regression": {"NCCL_PROTO": ["LL"]}}}`)
		onHost := "rccl:\n  checks: {ignore: [firewall, kernel_log, rdma_ports, rdma_counters]}\n  run:\n    backend: host\n"
		config := strings.Replace(b.muster("convert", cvs).exits(0).stdout, "rccl:\n  run:\n", onHost, 1)
		o := b.prepareRun("run", b.write("config.yaml", config)).start().finish().exits(code)
		o.expect(len(o.Cases) == 3 && (o.Cases[0].Status == passed) == (code == 0), "got %s", asJSON(o.Cases))
	}
}
