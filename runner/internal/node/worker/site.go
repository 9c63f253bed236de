package worker

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"muster/runner/internal/wire"
	"muster/schemas"
)

// A site is the environment that the cluster file and the env script give a node's ranks.
type site struct {
	env                      wire.Variables // never holds the TLS key
	scriptPath, scriptSHA256 string
	tlsKey                   *string
	keyProblem               string
}

func prepareSite(ctx context.Context, setup wire.NodeSetup, out *outbox) (*site, error) {
	s := &site{env: parseEnviron(os.Environ()), scriptPath: withHome(setup.ScriptPath)}
	for name, value := range setup.ClusterEnv {
		s.env[name] = extend(name, withHome(value), s.env[name])
	}
	s.env = overlay(s.env, setup.NodeEnv)
	out.hide(s.env)
	if setup.TLSKey != nil {
		out.hide(wire.Variables{schemas.TLSKeyVariable: *setup.TLSKey})
	}
	if s.scriptPath != "" {
		if err := s.runScript(ctx, setup.ScriptText, out); err != nil {
			return nil, fmt.Errorf("env script %s: %w", s.scriptPath, err)
		}
		s.env = overlay(s.env, setup.NodeEnv)
	}
	for _, name := range []schemas.Variable{"NCCL_TESTS_SPLIT", "NCCL_TESTS_SPLIT_MASK"} {
		if s.env[name] != "" {
			return nil, fmt.Errorf("%s is set, but only nccl-tests reads it; unset it, and use rccl.run.split", name)
		}
	}
	s.settleKey(setup.TLSKey)
	return s, nil
}

func (s *site) runScript(ctx context.Context, sent *string, out *outbox) error {
	text, path := sent, s.scriptPath
	if sent == nil {
		content, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("%w; it is a path on the node: copy it there, or use env_script_local", errors.Unwrap(err))
		}
		text = new(string(content))
		path, _ = filepath.Abs(path) // bash would search PATH for a bare name
	}
	if strings.Contains(*text, "\r\n") {
		return errors.New("it has Windows line ends, which bash would put into every value; convert it with dos2unix")
	}
	s.scriptSHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(*text)))

	state, printed, err := source(ctx, path, sent, formatEnviron(s.env))
	s.env = parseEnviron(state.Environ)
	out.hide(s.env)
	out.hide(literalAssignments(*text))
	for _, line := range printed {
		out.log("[env script] " + line)
	}
	if err != nil {
		const mostQuoted = 10
		if len(printed) > 0 {
			err = fmt.Errorf("%w. It printed:\n%s", err, strings.Join(printed[max(0, len(printed)-mostQuoted):], "\n"))
		}
		return err
	}
	s.env[wire.MarkerVariable] = os.Getenv(wire.MarkerVariable)
	return state.adopt()
}

var literalAssignment = regexp.MustCompile(`([A-Za-z_][A-Za-z0-9_]*)=["']?([^\s"'$;]+)`)

// literalAssignments finds the secrets of a script that fails before it has handed over its variables.
func literalAssignments(script string) wire.Variables {
	variables := wire.Variables{}
	for _, match := range literalAssignment.FindAllStringSubmatch(script, -1) {
		variables[schemas.Variable(match[1])] += match[2] + "\n"
	}
	return variables
}

// settleKey takes the TLS key from the runner or else from the environment.
func (s *site) settleKey(fromRunner *string) {
	s.tlsKey = fromRunner
	if own, set := s.env[schemas.TLSKeyVariable]; set {
		delete(s.env, schemas.TLSKeyVariable)
		s.tlsKey = cmp.Or(fromRunner, &own)
		if own != *s.tlsKey {
			s.keyProblem = "the env script sets another TLS key than the runner has; keep only one"
		}
	}
	if s.tlsKey != nil {
		if err := schemas.CheckTLSKey(*s.tlsKey); err != nil {
			s.keyProblem = err.Error()
		}
	}
}

func (s *site) describe(nonce string) wire.NodeInfo {
	info := wire.NodeInfo{ScriptPath: s.scriptPath, ScriptSHA256: s.scriptSHA256, Vars: schemas.Env{}, KeyProblem: s.keyProblem}
	for name, value := range s.env {
		if name.Captured() {
			info.Vars[name] = value
		}
	}
	if s.tlsKey != nil {
		proof := hmac.New(sha256.New, []byte(*s.tlsKey))
		proof.Write([]byte(nonce))
		info.KeyProof = fmt.Sprintf("%x", proof.Sum(nil))
	}
	return info
}

func withHome(text string) string { return strings.ReplaceAll(text, "{home}", os.Getenv("HOME")) }

// extend lets a value add to its own variable, as in "/opt/bin:$PATH". As in
// CVS, nothing else is expanded.
func extend(name schemas.Variable, value, old string) string {
	reference := "$" + string(name)
	if front, ok := strings.CutSuffix(value, ":"+reference); ok {
		return strings.TrimSuffix(front+":"+old, ":")
	}
	if back, ok := strings.CutPrefix(value, reference+":"); ok {
		return strings.TrimPrefix(old+":"+back, ":")
	}
	return value
}

func overlay(base, top wire.Variables) wire.Variables {
	merged := maps.Clone(base)
	for name, value := range top {
		merged[name] = withHome(value)
	}
	return merged
}

func parseEnviron(environ []string) wire.Variables {
	variables := wire.Variables{}
	for _, setting := range environ {
		name, value, _ := strings.Cut(setting, "=")
		variables[schemas.Variable(name)] = value
	}
	return variables
}

func formatEnviron(variables wire.Variables) []string {
	environ := make([]string, 0, len(variables))
	for name, value := range variables {
		environ = append(environ, string(name)+"="+value)
	}
	return environ
}
