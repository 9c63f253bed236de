package signature

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// Signers is an OpenSSH allowed-signers file.
type Signers struct {
	file  string
	lines []signer
}

// A signer is one line of that file.
type signer struct {
	line int
	// principals and namespaces are lists of patterns.
	principals, namespaces  string
	key                     ssh.PublicKey
	authority               bool
	validAfter, validBefore time.Time
}

// ReadSigners refuses the whole file if it has a line that muster cannot honour.
func ReadSigners(path string) (*Signers, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := readLimited(file, maxSignersBytes)
	if err != nil {
		return nil, err
	}
	return parseSigners(path, string(text))
}

const signerExample = "engineer@example.com ssh-ed25519 AAAA..."

func parseSigners(file, text string) (*Signers, error) {
	signers := &Signers{file: file}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		parsed, err := parseSigner(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, number, err)
		}
		parsed.line = number
		signers.lines = append(signers.lines, parsed)
	}
	if len(signers.lines) == 0 {
		return nil, fmt.Errorf("%s: lists no signer; add a line such as `%s`", file, signerExample)
	}
	return signers, nil
}

func parseSigner(line string) (signer, error) {
	parsed := signer{namespaces: "*"}
	var rest string
	if quoted, ok := strings.CutPrefix(line, `"`); ok {
		parsed.principals, rest, _ = strings.Cut(quoted, `"`)
	} else if end := strings.IndexAny(line, " \t"); end > 0 {
		parsed.principals = line[:end]
		rest = line[end:]
	}
	// What follows the principals has the form of a line of authorized_keys.
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(rest))
	if err != nil || parsed.principals == "" {
		return parsed, fmt.Errorf("is not a name followed by a public key; write it as `%s`", signerExample)
	}
	parsed.key = key
	seen := map[string]bool{}
	for _, option := range options {
		name, _, _ := strings.Cut(option, "=")
		name = strings.ToLower(name)
		if seen[name] {
			return parsed, fmt.Errorf("has the option %s twice; remove one", name)
		}
		seen[name] = true
		if err := parsed.setOption(name, option); err != nil {
			return parsed, err
		}
	}
	return parsed, nil
}

// setOption takes an option's name in lower case, and the whole option as it is written.
func (s *signer) setOption(name, option string) (err error) {
	_, quoted, hasValue := strings.Cut(option, "=")
	if name == "cert-authority" && !hasValue {
		s.authority = true
		return nil
	}
	if !slices.Contains([]string{"namespaces", "valid-after", "valid-before"}, name) {
		return fmt.Errorf("has the option %q, which muster does not know; use cert-authority, namespaces, valid-after or valid-before", option)
	}
	if len(quoted) < 2 || quoted[0] != '"' || quoted[len(quoted)-1] != '"' {
		return fmt.Errorf(`the option %s needs a value in quotes, as in %[1]s="..."`, name)
	}
	value := quoted[1 : len(quoted)-1]
	switch name {
	case "namespaces":
		s.namespaces = value
	case "valid-after":
		s.validAfter, err = ParseTime(value)
	default:
		s.validBefore, err = ParseTime(value)
	}
	return err
}

// ParseTime reads a time as ssh-keygen does: in the local zone, or in UTC if it ends in Z.
func ParseTime(text string) (time.Time, error) {
	const layout = "20060102150405"
	zone := time.Local
	digits := text
	for _, suffix := range []string{"Z", "UTC"} {
		if before, found := strings.CutSuffix(strings.ToUpper(text), suffix); found {
			digits = before
			zone = time.UTC
		}
	}
	if slices.Contains([]int{8, 12, 14}, len(digits)) {
		if moment, err := time.ParseInLocation(layout[:len(digits)], digits, zone); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write YYYYMMDD or YYYYMMDDHHMM[SS], with a Z for UTC", text)
}

// Identify returns who the file says that a key belongs to at that time, or why it does not allow the key.
func (s *Signers) Identify(key ssh.PublicKey, at time.Time) (principal string, err error) {
	err = fmt.Errorf("%s does not list the key", s.file)
	for _, line := range s.lines {
		if !line.names(key) {
			continue
		}
		principal, refusal := line.allows(key, at)
		if refusal == nil {
			return principal, nil
		}
		err = fmt.Errorf("%s:%d: %w", s.file, line.line, refusal)
	}
	return "", err
}

func (s signer) names(key ssh.PublicKey) bool {
	if !s.authority {
		return sameKey(s.key, key)
	}
	certificate, ok := key.(*ssh.Certificate)
	return ok && sameKey(s.key, certificate.SignatureKey)
}

func (s signer) allows(key ssh.PublicKey, at time.Time) (principal string, err error) {
	at = at.Truncate(time.Second)
	switch {
	case !matchesList(namespace, s.namespaces):
		return "", fmt.Errorf("the key may sign only in the namespaces %q, not in %q", s.namespaces, namespace)
	case at.Before(s.validAfter):
		return "", fmt.Errorf("the key is not valid before %s", s.validAfter.UTC().Format(time.RFC3339))
	case !s.validBefore.IsZero() && at.After(s.validBefore):
		return "", fmt.Errorf("the key has expired at %s", s.validBefore.UTC().Format(time.RFC3339))
	case s.authority:
		return s.certifies(key.(*ssh.Certificate), at)
	default:
		return s.principals, nil
	}
}

func (s signer) certifies(certificate *ssh.Certificate, at time.Time) (principal string, err error) {
	if certificate.CertType != ssh.UserCert {
		return "", errors.New("the certificate is a host's, not a user's")
	}
	matching := slices.IndexFunc(certificate.ValidPrincipals, func(name string) bool { return matchesList(name, s.principals) })
	if matching < 0 {
		return "", fmt.Errorf("the certificate is for %q, and the authority may only vouch for %q", certificate.ValidPrincipals, s.principals)
	}
	principal = certificate.ValidPrincipals[matching]
	checker := ssh.CertChecker{
		Clock: func() time.Time { return at },
		// Such options restrict a login. As in ssh-keygen, they have no bearing on a signature.
		SupportedCriticalOptions: slices.Collect(maps.Keys(certificate.CriticalOptions)),
	}
	if err := checker.CheckCert(principal, certificate); err != nil {
		return "", fmt.Errorf("the certificate is not valid: %w", err)
	}
	return principal, nil
}

// matchesList applies OpenSSH's comma-separated patterns, with * and ?. One that starts with ! forbids a match.
func matchesList(text, patterns string) (matched bool) {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		// The expression is invalid only if the pattern is not UTF-8. Then it allows nothing.
		matches, err := regexp.MatchString("(?s)^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", text)
		if err != nil || matches && negated {
			return false
		}
		matched = matched || matches
	}
	return matched
}
