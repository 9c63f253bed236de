//go:build vm

package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// vmTimeouts leave room for emulation on a busy machine.
const vmTimeouts = "timeouts: {connect: 2m, heartbeat: 1m}"

// startTransport drives a net plugin between the guests, with every check on. plugin has the keys of that section.
func (v *vmBed) startTransport(plugin, script, section string) *process {
	s := spec{perNode: 1, run: vmTimeouts, checks: "ignore: []"}
	s.script = "export NCCL_SOCKET_IFNAME=rail0\n" + script
	s.more = fmt.Sprintf("transport: {<<: {threads: [2], rounds: 20}, plugin: {%s}, %s}", plugin, section)
	return v.prepareRun("transport", v.config(s)).start()
}

// startNCCLIB drives the IB transport inside a real NCCL.
func (v *vmBed) startNCCLIB(script, section string) *process {
	libraries := testbed.ToolsDir(v) + "/nccl/lib"
	_, err := os.Stat(libraries + "/libnccl.so.2")
	if err != nil {
		testbed.Lacking(v, "conda-forge's NCCL in "+libraries)
	}
	return v.startTransport("path: libnccl.so.2, builtin: ib", fmt.Sprintf("export LD_LIBRARY_PATH=%q\n%s", libraries, script), section)
}

const fourQueuePairs = "export NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1"

// allowWholeSuite lets a test's runs take the minutes that the whole suite needs under emulation.
func allowWholeSuite(t *testing.T) {
	usualLimit := hangLimit
	hangLimit = 20 * time.Minute
	t.Cleanup(func() { hangLimit = usualLimit })
}

var vmWhole = flag.Bool("vm.whole", false, "run TestVMWholeSuiteOnNCCLsIB")

// TestVMWholeSuiteOnNCCLsIB takes minutes, so it runs only when asked for. It prints the result.
func TestVMWholeSuiteOnNCCLsIB(t *testing.T) {
	if !*vmWhole {
		t.Skip("-vm.whole is not set")
	}
	allowWholeSuite(t)
	o := newVMBed(t).startNCCLIB(fourQueuePairs, *vmTransport).finish()
	t.Log(o.stdout)
	// The transport gives no flush request for host memory.
	o.skipsOnly(schemas.TestFlushReuse, schemas.TestFlushAlternating)
}

func TestVMQueuePairsOfNCCLsIB(t *testing.T) {
	// Each setting makes NCCL log another line among those that tell of the queue pairs.
	for _, setting := range []string{"NCCL_IB_ECE_ENABLE=1", "NCCL_IB_ECE_ENABLE=0"} {
		t.Run(setting, func(t *testing.T) {
			script := fourQueuePairs + " " + setting
			o := newVMBed(t).startNCCLIB(script, "tests: [properties, split_threshold, fused_unaligned]").finish().skipsOnly()
			found := o.caseOf("plugin.properties").Transport.Plugin
			o.expect(found.Builtin && found.Name == "IB" && len(found.Devices) == testbed.Rails, "got %s", asJSON(found))
			plain := o.caseOf("plugin.host.split_threshold.t2")
			fused := o.caseOf("plugin.host.fused_unaligned.t2")
			o.expect(plain.Transport.Wiring.QueuePairs == 4 && fused.Transport.Wiring.QueuePairs == 8, "got %s", asJSON(o.Cases))
			o.expect(slices.Equal(plain.Resolved.Sizes, []schemas.Size{262143, 262144, 262145}), "got the sizes %v", plain.Resolved.Sizes)
		})
	}
}

var vmTransport = flag.String("vm.transport", "", "keys of the transport section for a whole suite, such as \"tests: [tags]\"")

// TestVMAnotherPlugin runs the suite on a plugin that is not part of the project, and prints the result.
func TestVMAnotherPlugin(t *testing.T) {
	path := os.Getenv("MUSTER_TEST_NET_PLUGIN")
	if path == "" {
		t.Skip("MUSTER_TEST_NET_PLUGIN names no plugin")
	}
	allowWholeSuite(t)
	v := newVMBed(t)
	plugin := testbed.Write(t, buildDir+"/libnccl-net-another.so", testbed.Read(t, path))
	o := v.startTransport(fmt.Sprintf("path: %q", plugin), os.Getenv("MUSTER_TEST_NET_SCRIPT"), *vmTransport).finish()
	t.Log(o.stdout)
	o.exits(0)
}
