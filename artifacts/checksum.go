package artifacts

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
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
	return checksumText(hash)
}

func checksumText(sum hash.Hash) string { return fmt.Sprintf("sha256:%x", sum.Sum(nil)) }

// contentChecksum is the checksum that a run.json should carry.
func contentChecksum(text []byte) (string, error) {
	document, err := canonical(text)
	if err != nil {
		return "", err
	}
	start, end, err := findMember(document, "checksum")
	if err != nil {
		return "", err
	}
	return checksumOf(document[:start], document[end:]), nil
}

// findMember gives the place of a top-level member of a JSON object: from the end of
// the member before it to the end of its own value. Without such a member, the place is empty.
func findMember(document []byte, name string) (start, end int64, err error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(document))
	if _, err := decoder.ReadToken(); err != nil {
		return 0, 0, err
	}
	for decoder.PeekKind() == '"' {
		start = decoder.InputOffset()
		key, err := decoder.ReadToken()
		if err != nil {
			return 0, 0, err
		}
		found := key.String() == name
		if err := decoder.SkipValue(); err != nil {
			return 0, 0, err
		}
		if found {
			return start, decoder.InputOffset(), nil
		}
	}
	return 0, 0, nil
}

// cutAtCases splits the text of a run without cases around the null that stands for them.
func cutAtCases(document []byte) (before, after []byte, err error) {
	_, end, err := findMember(document, "cases")
	if err != nil {
		return nil, nil, err
	}
	before, found := bytes.CutSuffix(document[:end], []byte("null"))
	if !found {
		return nil, nil, errors.New("the run has no place for its cases")
	}
	return before, document[end:], nil
}
