package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// A libraryBuild is a way to link testdata/netplugin as a collective library with transports of its own.
type libraryBuild string

const (
	// debugLibrary exports everything, and has no other symbols.
	debugLibrary libraryBuild = "debug"
	// releaseLibrary has its transports only in its symbol table.
	releaseLibrary  libraryBuild = "release"
	strippedLibrary libraryBuild = "stripped"
)

func (b libraryBuild) path() string { return fmt.Sprintf("%s/libtoyccl-%s.so", buildDir, string(b)) }

var buildLibraries = sync.OnceValues(func() ([]byte, error) {
	const hide = "-Wl,--version-script=testdata/netplugin/library/release.map"
	object := buildDir + "/toyccl.o"
	sources, _ := filepath.Glob("testdata/netplugin/*.c")
	for _, arguments := range [][]string{
		append(sources, "testdata/netplugin/library/library.c", "-Wall", "-Werror", "-fPIC", "-r", "-o", object),
		{object, "-shared", "-s", "-o", debugLibrary.path()},
		{object, "-shared", hide, "-o", releaseLibrary.path()},
		{object, "-shared", hide, "-s", "-o", strippedLibrary.path()},
	} {
		output, err := exec.Command("cc", arguments...).CombinedOutput()
		if err != nil {
			return output, err
		}
	}
	return nil, nil
})

func (b libraryBuild) file(t testing.TB) string {
	testbed.Program(t, "cc")
	output, err := buildLibraries()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return b.path()
}

// driveBuiltin tests a transport inside a library, with further keys for the section transport.
func (b *bed) driveBuiltin(s spec, library string, builtin schemas.BuiltinTransport, transport string) *outcome {
	b.Helper()
	return b.transport(s, fmt.Sprintf("<<: {threads: [2], rounds: 20}, plugin: {path: %q, builtin: %s}, %s", library, builtin, transport))
}

func TestBuiltinTransportIsFoundWithOrWithoutExport(t *testing.T) {
	b := parallelBed(t)
	for _, build := range []libraryBuild{debugLibrary, releaseLibrary} {
		// The library has the inspection API, but that is not for the comms of plain IB.
		o := b.driveBuiltin(spec{}, build.file(t), schemas.BuiltinIB, "tests: [properties, tags, ledger_split]").skipsOnly(schemas.TestLedgerSplit)
		o.ends("plugin.host.ledger_split.t2", skipped, "the transport IB has no ncclIbCastGetSchedState", "./install.sh --debug -t")
		plugin := o.Cases[0].Transport.Plugin
		o.expect(plugin.Name == "IB" && plugin.Version == 12 && plugin.Builtin, "got %s", asJSON(plugin))
	}
}

func TestBuiltinTransportThatCannotBeConfirmedIsSkipped(t *testing.T) {
	t.Parallel()
	release := testbed.Read(t, releaseLibrary.file(t))
	for name, test := range map[string]struct{ content, bug, says string }{
		"stripped":           {testbed.Read(t, strippedLibrary.file(t)), "", "is stripped and does not export ncclNetIb; use a build that still has"},
		"no such transport":  {strings.ReplaceAll(release, "ncclNetIb", "ncclNetXx"), "", "has no symbol ncclNetIb"},
		"no version":         {strings.ReplaceAll(release, "ncclNetPlugin_v", "ncclNetPlugin_x"), "", "names no ncclNetPlugin_vN"},
		"a later version":    {strings.ReplaceAll(release, "Plugin_v12", "Plugin_v13"), "", "has version 13 of the interface, and muster drives 8 to 12"},
		"another size":       {strings.ReplaceAll(release, "Plugin_v12", "Plugin_v10"), "", "version 10, whose table has 160 bytes, but this one has 176"},
		"another name":       {release, "misnamed-table", `it has the name "Socket", not "IB"`},
		"a foreign function": {release, "foreign-function", "its function `iflush` lies outside"},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallelBed(t)
			o := b.driveBuiltin(spec{script: "export NETPLUGIN_BUG=" + test.bug}, b.write("lib.so", test.content), schemas.BuiltinIB, "tests: [properties, tags]")
			o.exits(3).statuses(skipped, skipped).says("INCONCLUSIVE").ends("plugin.properties", skipped, test.says)
			judged := slices.ContainsFunc(o.Cases[0].Checks, func(c schemas.Check) bool { return c.Name == schemas.CheckProperties })
			o.expect(!judged, "properties that were never read are judged")
			o.expect(!strings.Contains(o.everythingWritten(), "NET/Toy"), "the transport was called")
		})
	}
}

func TestBuiltinTransportStrippedOnOneNode(t *testing.T) {
	b := parallelBed(t)
	node := func(build libraryBuild) string {
		link := b.path(string(build))
		testbed.Must(t, exec.Command("install", "-D", build.file(t), link+"/libtoyccl.so").Run())
		return fmt.Sprintf("env: {LD_LIBRARY_PATH: %q}", link)
	}
	b.overSSH(0).nodes(node(releaseLibrary), node(strippedLibrary)).
		driveBuiltin(spec{perNode: 1}, "libtoyccl.so", schemas.BuiltinIB, "tests: [properties, tags]").
		exits(3).statuses(skipped, skipped).ends("plugin.host.tags", skipped, "rank 1 on n2: ", "is stripped")
}

func TestBuiltinTransportThatIsNotAsConfigured(t *testing.T) {
	b := parallelBed(t)
	for plugin, want := range map[string]string{
		"path: libm.so.6": "does not define ncclGetVersion; with plugin.builtin, plugin.path must name librccl or libnccl",
		fmt.Sprintf("path: %q, version: 11", releaseLibrary.file(t)): "plugin.version is 11, but the transports in",
	} {
		b.transport(spec{}, "tests: [connect], plugin: {builtin: ib, "+plugin+"}").exits(1).ends("plugin.connect", failed, want)
	}
}

const ledgerTests = "tests: [ledger_one_token, ledger_split, ledger_shares, ledger_isolation]"

// ledgerSpec gives each connection 4 queue pairs.
func ledgerSpec(variables string) spec {
	return spec{script: "export NCCL_IB_QPS_PER_CONNECTION=4 " + variables}
}

func TestLedgerPassesItsAudit(t *testing.T) {
	// The site's short interval would have the timer rewrite the ledger, so the suite must override it.
	s := ledgerSpec("RCCL_IB_QP_SCHED_SPLIT_DATA_MIN=50000 RCCL_IB_QP_SCHED_UPDATE_INTERVAL=50")
	b := parallelBed(t)
	o := b.driveBuiltin(s, releaseLibrary.file(t), schemas.BuiltinIBCast, ledgerTests).skipsOnly()
	o.check(schemas.CheckLedger, schemas.Passed)

	split := o.caseOf("plugin.host.ledger_split.t2")
	o.expect(slices.Equal(split.Resolved.Sizes, []schemas.Size{199999, 200000, 200001, 16 << 20}), "got the sizes %v", split.Resolved.Sizes)
	// Each of 2 threads on 2 ranks sends the 4 sizes twice, and only the first size takes a token.
	seen := split.Transport
	o.expect(seen.Wiring.QueuePairs == 4 && seen.Ledger.Sends == 2*2*2*4 && seen.Ledger.TokensTaken == 2*2*2, "got %s", asJSON(seen))
	shares := o.caseOf("plugin.host.ledger_shares.t2").Transport.Ledger.Shares
	o.expect(fmt.Sprint(shares) == "[{[3 3 3 3] [30 30 30 30]} {[1 3 5 7] [10 30 50 70]} {[0 1 2 2] [0 10 20 20]}]", "got %v", shares)
	b.muster("report", o.runDir, "--format", "html", "-o", "-").exits(0).says("The built-in transport IB-CAST", "[10 30 50 70] taken of [1 3 5 7] set")
}

func TestSlowLedgerWithTheDefaults(t *testing.T) {
	slowTest(t)
	section := fmt.Sprintf("plugin: {path: %q, builtin: ib-cast}", debugLibrary.file(t))
	o := parallelBed(t).transport(ledgerSpec(""), section).skipsOnly()
	for _, threads := range []int{2, 4, 16} {
		for _, test := range []string{"one_token", "split", "shares", "isolation"} {
			c := o.caseOf(fmt.Sprintf("plugin.host.ledger_%s.t%d", test, threads))
			o.expect(c.Transport.Ledger.TokensTaken > 0, "got %s", asJSON(c))
		}
	}
}

func TestLedgerInOtherSettings(t *testing.T) {
	t.Parallel()
	const tests = "tests: [ledger_one_token]"
	t.Run("the earlier layout, with 16 threads", func(t *testing.T) {
		s := ledgerSpec("NETPLUGIN_STATE=early")
		parallelBed(t).driveBuiltin(s, debugLibrary.file(t), schemas.BuiltinIBCast, "tests: [ledger_isolation], threads: [16]").skipsOnly()
	})
	t.Run("a plugin that splits nothing", func(t *testing.T) {
		o := parallelBed(t).drive(ledgerSpec("NCCL_IB_SPLIT_DATA_ON_QPS=0"), "tests: [ledger_one_token, ledger_split]", "").skipsOnly(schemas.TestLedgerSplit)
		seen := o.Cases[0]
		o.expect(seen.Resolved.EndSize == 1<<20 && seen.Transport.Ledger.TokensTaken == seen.Transport.Ledger.Sends, "got %s", asJSON(seen))
	})
	for variables, want := range map[string]string{
		"NETPLUGIN_FIXED_TIMER=1":      "the scheduler's timer rewrote the ledger",
		"NETPLUGIN_STATE=reordered":    "cannot confirm the layout of ncclIbCastSchedState: in none",
		"NETPLUGIN_STATE=longer":       "cannot confirm the layout of ncclIbCastSchedState: in none",
		"NETPLUGIN_STATE=swapped":      "its two tables seem to have changed places",
		"RCCL_IB_QP_SCHED_ENABLE=0":    "the scheduler or its round robin is off",
		"NCCL_IB_QPS_PER_CONNECTION=1": "a connection has one queue pair",
	} {
		t.Run(variables, func(t *testing.T) {
			o := parallelBed(t).driveBuiltin(ledgerSpec(variables), debugLibrary.file(t), schemas.BuiltinIBCast, tests).exits(3)
			o.ends("plugin.host.ledger_one_token.t2", skipped, want)
		})
	}
	t.Run("ranks that differ", func(t *testing.T) {
		b := parallelBed(t).overSSH(0).nodes("env: {NCCL_IB_QPS_PER_CONNECTION: '4'}", "env: {NCCL_IB_QPS_PER_CONNECTION: '2'}")
		b.driveBuiltin(spec{perNode: 1}, debugLibrary.file(t), schemas.BuiltinIBCast, tests).exits(3).
			ends("plugin.host.ledger_one_token.t2", skipped, "rank 0 has 4 queue pairs", "rank 1 has 2 queue pairs")
	})
}

func TestLedgerBugsFailTheirCases(t *testing.T) {
	t.Parallel()
	const oneToken, split = schemas.TestLedgerOneToken, schemas.TestLedgerSplit
	const shares, isolation = schemas.TestLedgerShares, schemas.TestLedgerIsolation
	for _, test := range []struct {
		bug   string
		fails schemas.TransportTest
		says  string
	}{
		{"no-token", oneToken, "a send of 0 B must take one token, from queue pair 0, but it took none"},
		{"free-zero", oneToken, "a send of 0 B must take one token, from queue pair 0, but it took none"},
		{"two-tokens", oneToken, "but it took 2 tokens"},
		{"stale-total", oneToken, "to [999 1001 1002 1003] with a total of 4006"},
		{"stuck-cursor", oneToken, "a send of 1 B must take one token, from queue pair 1, but it took 1 token"},
		{"drains-armed", oneToken, "changed the armed tokens from [1000 1001 1002 1003] to [999 1001 1002 1003]"},
		{"early-threshold", split, "a send of 262143 B must take one token"},
		{"late-threshold", split, "a send of 256 KiB is split, so it must take no token, but it took 1 token"},
		{"split-takes-token", split, "a send of 256 KiB is split"},
		{"24-bit-size", split, "a send of 16 MiB is split"},
		{"no-refill", shares, "after a refill to [3 3 3 3]; but it left [0 0 0 0]"},
		{"equal-refill", shares, "after a refill to [1 3 5 7]; but it left"},
		{"ignored-weights", shares, "from [0 2 4 6] to [-1 2 4 6]"},
		{"shared", isolation, "the ledger changed when the threads armed theirs"},
		{"neighbour", isolation, "the ledger changed while only thread"},
	} {
		t.Run(test.bug, func(t *testing.T) {
			s := ledgerSpec("NETPLUGIN_BUG=ledger-" + test.bug)
			o := parallelBed(t).driveBuiltin(s, debugLibrary.file(t), schemas.BuiltinIBCast, fmt.Sprintf("tests: [%s]", test.fails)).exits(1)
			o.ends(fmt.Sprintf("plugin.host.%s.t2", test.fails), failed, test.says)
			o.check(schemas.CheckLedger, schemas.Failed, "localhost")
			o.check(schemas.CheckDelivery, schemas.Passed)
		})
	}
}
