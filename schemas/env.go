package schemas

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Redacted stands in for a secret value in everything that muster writes.
const Redacted = "[redacted]"

// TLSKeyVariable carries the pre-shared key that encrypts the library's sockets.
const TLSKeyVariable = "NCCL_TESTS_TLS_PSK"

// Variable is the name of an environment variable.
type Variable string

// A word that ends in KEY needs two letters before that, since PKEY, QKEY and RKEY are no secrets in InfiniBand.
var secretName = regexp.MustCompile(`(?i)TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|[A-Z]{2}KEYS?(_|$)|(^|_)(PSK|KEYS?|PASS|AUTH)(_|$)`)

// Secret reports whether the name suggests that the value must not be recorded.
func (v Variable) Secret() bool { return secretName.MatchString(string(v)) }

// Env is a set of environment variables. It prints and marshals with its
// secrets redacted, so that none reaches an artifact by oversight.
type Env map[Variable]string

// Shown is the value of a variable as it may be recorded.
func (e Env) Shown(name Variable) string {
	if name.Secret() {
		return Redacted
	}
	return e[name]
}

// String gives "A=1, B=2", sorted by name.
func (e Env) String() string {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		settings = append(settings, string(name)+"="+e.Shown(name))
	}
	return strings.Join(settings, ", ")
}

// MarshalJSON implements [json.Marshaler].
func (e Env) MarshalJSON() ([]byte, error) {
	shown := make(map[Variable]string, len(e))
	for name := range e {
		shown[name] = e.Shown(name)
	}
	return json.Marshal(shown)
}

// CheckTLSKey refuses a key that the library would. Its error never holds the key.
func CheckTLSKey(key string) error {
	const shortest = 32
	switch {
	case len(key) < shortest:
		return fmt.Errorf("the TLS key has %d bytes, but needs at least %d; `openssl rand -hex 32` makes one", len(key), shortest)
	case strings.ContainsRune(key, 0) || !utf8.ValidString(key):
		return errors.New("the TLS key is not text; `openssl rand -hex 32` makes one")
	}
	return nil
}
