package schemas

import (
	"fmt"
	"testing"
)

func TestRoundingAndBusFactorsAreThoseOfNCCLTests(t *testing.T) {
	for _, test := range []struct {
		collective      Collective
		datatype        DataType
		ranks           int
		requested, size Size
		count           int64
		factor          float64
	}{
		{AllReduce, Float, 8, 1026, 1024, 256, 1.75},
		{AllGather, Float, 80, 16 << 30, 17179868160, 53687088, 79.0 / 80},
		{ReduceScatter, Half, 24, 1024, 768, 16, 23.0 / 24},
		{Gather, Double, 2, 31, 0, 0, 0.5},
		{AllToAll, Int8, 4, 1000, 960, 240, 0.75},
		{Broadcast, Double, 3, 20, 16, 2, 1},
		{SendRecv, Float, 1, 8, 8, 2, 1},
	} {
		size, count := test.collective.Extent(test.requested, test.datatype, test.ranks)
		if factor := test.collective.BusFactor(test.ranks); size != test.size || count != test.count || factor != test.factor {
			t.Errorf("%+v: got %d bytes, count %d, factor %g", test, size, count, factor)
		}
	}
}

func TestSplits(t *testing.T) {
	const rails, nodes = "[[0 2 4] [1 3 5]]", "[[0 1] [2 3] [4 5]]"
	for split, want := range map[Split]string{
		"": "[[0 1 2 3 4 5]]", SplitRail: rails, "mod 2": rails, "&0x1": rails, SplitNode: nodes, "/ 2": nodes, "or 0b1": nodes, "div 0": "[]", "rack": "[]",
	} {
		if got := fmt.Sprint(split.Groups(6, 2)); got != want {
			t.Errorf("%q gives %s", split, got)
		}
	}
}

func TestSecretNames(t *testing.T) {
	for name, secret := range map[Variable]bool{
		TLSKeyVariable: true, "HF_TOKEN": true, "aws_secret_access_key": true, "DB_PASSWORD": true, "NCCL_IB_PKEY": false, "NCCL_BYPASS": false,
	} {
		if name.Secret() != secret {
			t.Errorf("%s: want %t", name, secret)
		}
	}
}
