package schemas

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
)

func TestExpectations(t *testing.T) {
	is := func(values ...string) Expectation { return Expectation{Values: values} }
	const cmdline = "ro amd_iommu=pt pci=bfsort,realloc=off numa-balancing=disable nomodeset"
	for _, test := range []struct {
		kind        FactType
		expectation Expectation
		met, unmet  []string
	}{
		{VersionFact, is("6.8.0-60-generic"), []string{"6.8.0-60-generic"}, []string{"6.8.0-60-generic-64k", "6.8.0-6"}},
		{VersionFact, is("6.8.*-generic", "5.15*"), []string{"6.8.0-60-generic", "5.15.0"}, []string{"6.8.0-aws", "6.80-generic"}},
		{TextFact, is("ab*ba"), []string{"abba", "AB-BA"}, []string{"aba"}},
		{VersionFact, Expectation{Min: "6.3.2", Below: "7"}, []string{"6.3.2-66", "6.10", "6.4"}, []string{"6.3", "7.0.0", "10.0"}},
		{VersionFact, Expectation{Max: "6.8"}, []string{"6.8.12", "5.15"}, []string{"6.11.0"}},
		{VersionFact, Expectation{Min: "96.00.9F"}, []string{"96.00.A5.00.1A"}, []string{"96.00.99.00.0D"}},
		{VersionFact, Expectation{Min: "2.2"}, []string{"2.10"}, []string{"2.1a"}},
		{NumberFact, is("8"), []string{"8"}, []string{"7", "80"}},
		{NumberFact, Expectation{Max: "85"}, []string{"9", "85"}, []string{"85.5", "100"}},
		// A node of 2 TiB shows a little less, and with one of 32 modules missing clearly less.
		{SizeFact, is("2T"), []string{"2164000000000"}, []string{"2096000000000"}},
		{SizeFact, Expectation{Min: "1.5 TiB"}, []string{"1649267441664"}, []string{"1649267441663"}},
		{SwitchFact, is("false"), []string{"off"}, []string{"on"}},
		{WordsFact, is("pci=realloc=off", "numa_balancing=disable ro"), []string{cmdline}, []string{"pci=realloc=on numa_balancing=disable ro"}},
		{WordsFact, is("iommu=pt"), []string{"iommu=pt"}, []string{cmdline, "iommu=ptx"}},
		{WordsFact, is("!nomodeset"), []string{"ro"}, []string{cmdline}},
		{WordsFact, is("smc>=00.85.99"), []string{"mec=1 smc=00.85.117.00"}, []string{"smc=00.85.98.00", "mec=177"}},
	} {
		if err := test.expectation.Validate(test.kind); err != nil {
			t.Errorf("%+v: %v", test.expectation, err)
		}
		for _, value := range test.met {
			if unmet := test.expectation.Unmet(test.kind, value); unmet != "" {
				t.Errorf("%q should meet %q", value, unmet)
			}
		}
		for _, value := range test.unmet {
			if test.expectation.Unmet(test.kind, value) == "" {
				t.Errorf("%q should not meet %+v", value, test.expectation)
			}
		}
	}
}

func FuzzExpectations(f *testing.F) {
	f.Add("a*b", "1.5T", "pci=a,b x>=1", 0)
	f.Fuzz(func(_ *testing.T, wanted, bound, value string, kind int) {
		e := Expectation{Values: []string{wanted}, Min: bound}
		if e.Validate(FactType(kind)) == nil {
			e.Unmet(FactType(kind), value)
		}
	})
}

func randomAudit(random *rand.Rand) Audit {
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	audit := Audit{Host: AuditedHost{KernelCmdline: pick("ro", "pci=a,b pci=c iommu=pt"), MemoryBytes: Size(random.Int64N(4 << 40))}}
	for range random.IntN(4) {
		gpu := AuditedGPU{Model: pick("", "a", "a", "b"), Processes: new(random.Uint64N(2)), Firmware: map[string]string{"x": "1", "y": pick("1", "2")}}
		gpu.Counters = GPUCounters{ECCCorrected: 0, GPUCounter(pick("a", "b")): random.Uint64N(2)}
		gpu.Links = make([]PCIeLink, random.IntN(2))
		audit.GPUs = append(audit.GPUs, gpu)
		audit.NICs = append(audit.NICs, AuditedNIC{Unused: random.IntN(2) == 0, RateGbps: 2.5 * float64(random.IntN(3))})
	}
	return audit
}

func TestAnAuditSurvivesCompactionAndMeetsItsOwnDescription(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	encode := func(a Audit) string {
		text, _ := json.Marshal(a)
		return string(text)
	}
	for range 300 {
		audit := randomAudit(random)
		original := encode(audit)
		var read Audit
		if err := json.Unmarshal([]byte(encode(audit.Compact())), &read); err != nil {
			t.Fatal(err)
		}
		if encode(read.Expand()) != original || encode(audit) != original {
			t.Fatalf("%s has become %s", original, encode(read.Expand()))
		}
		expectations := ExpectationsOf(audit)
		for _, fact := range AuditedFacts() {
			expectation, given := expectations[FactName(fact.Name)]
			for _, value := range fact.Audited.Values(audit) {
				if given && (value.Text == "" || expectation.Unmet(fact.Audited.Type, value.Text) != "") {
					t.Fatalf("%s is %q, but described as %+v", fact.Name, value.Text, expectation)
				}
			}
		}
	}
}
