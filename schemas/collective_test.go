package schemas

import "testing"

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

func TestSecretNames(t *testing.T) {
	for name, secret := range map[Variable]bool{
		TLSKeyVariable: true, "HF_TOKEN": true, "aws_secret_access_key": true, "DB_PASSWORD": true, "NCCL_IB_PKEY": false, "NCCL_BYPASS": false,
	} {
		if name.Secret() != secret {
			t.Errorf("%s: want %t", name, secret)
		}
	}
}
