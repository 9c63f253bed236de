package stress

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyWrongByteIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := messageID{rapid.String().Draw(t, "salt"), rapid.IntRange(0, 99).Draw(t, "rank"), rapid.IntRange(0, 15).Draw(t, "thread"), rapid.IntRange(0, 999).Draw(t, "serial")}
		data := make([]byte, rapid.IntRange(1, 10000).Draw(t, "bytes"))
		if err := sent.verify(data, 1); err == nil || !strings.Contains(err.Error(), fmt.Sprintf(": %d of its", len(data))) {
			t.Fatalf("not every byte of a cleared buffer is wrong: %v", err)
		}
		if sent.fill(data); sent.verify(data, 1) != nil {
			t.Fatal("a message fails its own check")
		}
		at := rapid.IntRange(0, len(data)-1).Draw(t, "offset")
		data[at] ^= rapid.ByteRange(1, 255).Draw(t, "flip")
		if err := sent.verify(data, 1); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("offset %d;", at)) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestMessagesDifferByEachPartOfTheirID(t *testing.T) {
	seen := map[[8]byte]messageID{}
	for _, token := range []string{"A", "1A"} {
		for i := range 12 * 12 * 120 {
			var start [8]byte
			s := messageID{token, i % 12, i / 12 % 12, i / 144}
			s.fill(start[:])
			if other, taken := seen[start]; taken {
				t.Fatalf("%v and %v start alike", s, other)
			}
			seen[start] = s
		}
	}
}
