package words

import (
	"slices"
	"strings"
	"testing"
)

func TestNodesAreSortedAndFolded(t *testing.T) {
	for names, want := range map[string]string{
		"n1 n10 n11 n12 n2 n3 n4 n5 n6 n7 n8 n9": "n[1-12]",
		"n9 n5 n5":                               "n[5,9]",
		"spare gpu10 gpu09 gpu12":                "gpu[09-10,12], spare",
		"gpu10.dc1.example gpu9.dc1.example":     "gpu[9-10].dc1.example",
		"r2n1 r1n2 r1n1 r2n2 r10n1-ib r10n2-ib":  "r1n[1-2], r2n[1-2], r10n[1-2]-ib",
		"n1":                                     "n1",
	} {
		if got := Nodes(strings.Fields(names)); got != want {
			t.Errorf("%s gives %q, want %q", names, got, want)
		}
	}
}

func TestFiguresHaveNoExponent(t *testing.T) {
	for value, want := range map[float64]string{
		5.19e-05: "0.0000519", 0.00191: "0.00191", 0.5: "0.5", 288.5: "288.50", 105228.32: "105228", 0: "0.00",
	} {
		if got := Figure(value); got != want {
			t.Errorf("%g gives %q, want %q", value, got, want)
		}
	}
}

func TestOnlyRegistersAreLeftOutOfALog(t *testing.T) {
	kept := []string{"[rank 8] SIGSEGV: segmentation violation", "[rank 8] PC=0x7f91 m=0", "comm 0x55 rank 3", "address 0x0"}
	log := append(slices.Clone(kept), "[rank 8] rax    0xca", "[rank 8] rflags 0x286", "x29     0xffff")
	if got := WithoutRegisters(log); !slices.Equal(got, kept) {
		t.Errorf("got %q", got)
	}
}
