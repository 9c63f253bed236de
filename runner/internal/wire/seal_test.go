package wire

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSealedWritesArriveWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var link, announced bytes.Buffer
		reader, err := Unseal(&link, &announced)
		if err != nil {
			t.Fatal(err)
		}
		writer, err := Seal(&link, strings.Fields(announced.String())[1])
		if err != nil {
			t.Fatal(err)
		}
		messages := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 5000), 1, 4).Draw(t, "messages")
		lastStart := 0
		for _, message := range messages {
			lastStart = link.Len()
			_, _ = writer.Write(message)
		}
		damaged := rapid.Bool().Draw(t, "damaged")
		if damaged {
			link.Bytes()[lastStart+rapid.IntRange(0, 15).Draw(t, "at")] ^= 1
			messages = messages[:len(messages)-1]
		}
		if got, err := io.ReadAll(reader); !bytes.Equal(got, bytes.Join(messages, nil)) || (err != nil) != damaged {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
