package artifacts

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// The checksum is the SHA-256 of run.json without its checksum member, in the
// canonical form of RFC 8785. So another layout, key order or spelling of a
// number keeps it, and fields that a later release adds are covered too.

func canonical(document []byte) ([]byte, error) {
	value := jsontext.Value(slices.Clone(document))
	err := value.Canonicalize()
	return value, err
}

// checksumOf hashes a canonical document that comes in pieces.
func checksumOf(pieces ...[]byte) string {
	hash := sha256.New()
	for _, piece := range pieces {
		hash.Write(piece)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// contentChecksum is the checksum that a run.json should carry.
func contentChecksum(text []byte) (string, error) {
	document, err := canonical(text)
	if err != nil {
		return "", err
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(document))
	if _, err := decoder.ReadToken(); err != nil {
		return "", err
	}
	for decoder.PeekKind() == '"' {
		start := decoder.InputOffset() // at the comma before the member
		name, err := decoder.ReadToken()
		if err != nil {
			return "", err
		}
		found := name.String() == "checksum"
		if err := decoder.SkipValue(); err != nil {
			return "", err
		}
		if found {
			return checksumOf(document[:start], document[decoder.InputOffset():]), nil
		}
	}
	return checksumOf(document), nil
}
