//go:build vm

package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// vmTimeouts leave room for emulation on a busy machine.
const vmTimeouts = "timeouts: {connect: 2m, heartbeat: 1m}"

var buildNCCLIB = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("cc", "testdata/ncclib/ncclib.c", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-ldl",
		"-o", buildDir+"/libnccl-net-ib.so").CombinedOutput()
})

// startTransport drives a net plugin between the guests, with every check on.
func (v *vmBed) startTransport(plugin, script, section string) *process {
	s := spec{perNode: 1, run: vmTimeouts, checks: "ignore: []"}
	s.script = "export NCCL_SOCKET_IFNAME=rail0\n" + script
	s.more = fmt.Sprintf("transport: {<<: {threads: [2], rounds: 20}, plugin: {path: %q}, %s}", plugin, section)
	return v.prepareRun("transport", v.config(s)).start()
}

// startNCCLIB drives the IB transport of a real NCCL.
func (v *vmBed) startNCCLIB(script, section string) *process {
	libraries := testbed.ToolsDir(v) + "/nccl/lib"
	_, err := os.Stat(libraries + "/libnccl.so.2")
	if err != nil {
		testbed.Lacking(v, "conda-forge's NCCL in "+libraries)
	}
	output, err := buildNCCLIB()
	if err != nil {
		v.Fatalf("%v: %s", err, output)
	}
	return v.startTransport(buildDir+"/libnccl-net-ib.so", fmt.Sprintf("export LD_LIBRARY_PATH=%q\n%s", libraries, script), section)
}

func TestVMQueuePairsOfNCCLsIB(t *testing.T) {
	// Each setting makes NCCL log another line among those that tell of the queue pairs.
	for _, setting := range []string{"NCCL_IB_ECE_ENABLE=1", "NCCL_IB_ECE_ENABLE=0"} {
		t.Run(setting, func(t *testing.T) {
			script := "export NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1 " + setting
			o := newVMBed(t).startNCCLIB(script, "tests: [properties, split_threshold, fused_unaligned]").finish().skipsOnly()
			plain := o.caseOf("plugin.host.split_threshold.t2")
			fused := o.caseOf("plugin.host.fused_unaligned.t2")
			o.expect(plain.Transport.Wiring.QueuePairs == 4 && fused.Transport.Wiring.QueuePairs == 8, "got %s", asJSON(o.Cases))
			o.expect(slices.Equal(plain.Resolved.Sizes, []schemas.Size{262143, 262144, 262145}), "got the sizes %v", plain.Resolved.Sizes)
		})
	}
}

var vmTransport = flag.String("vm.transport", "", "keys of the transport section for TestVMAnotherPlugin, such as \"tests: [tags]\"")

// TestVMAnotherPlugin runs the suite on a plugin that is not part of the project, and prints the result.
func TestVMAnotherPlugin(t *testing.T) {
	path := os.Getenv("MUSTER_TEST_NET_PLUGIN")
	if path == "" {
		t.Skip("MUSTER_TEST_NET_PLUGIN names no plugin")
	}
	// The whole suite takes minutes under emulation.
	usualLimit := hangLimit
	hangLimit = 20 * time.Minute
	defer func() { hangLimit = usualLimit }()

	v := newVMBed(t)
	plugin := testbed.Write(t, buildDir+"/libnccl-net-another.so", testbed.Read(t, path))
	o := v.startTransport(plugin, os.Getenv("MUSTER_TEST_NET_SCRIPT"), *vmTransport).finish()
	t.Log(o.stdout)
	o.exits(0)
}
