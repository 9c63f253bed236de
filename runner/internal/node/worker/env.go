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
	"slices"
	"strings"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/redact"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A rankEnv is the environment that the cluster file and the env script give a node's ranks.
type rankEnv struct {
	variables                wire.Variables // never holds the TLS key
	scriptPath, scriptSHA256 string
	tlsKey                   *string
	keyProblem               string
}

func prepareEnv(ctx context.Context, setup lifecycle.NodeSetup, out *outbox) (*rankEnv, error) {
	e := &rankEnv{variables: parseEnviron(os.Environ()), scriptPath: withHome(setup.ScriptPath)}
	for name, value := range setup.ClusterEnv {
		e.variables[name] = extend(name, withHome(value), e.variables[name])
	}
	e.variables = overlay(e.variables, setup.NodeEnv)
	out.redactor.Add(e.variables)
	if setup.TLSKey != nil {
		out.redactor.Add(wire.Variables{schemas.TLSKeyVariable: *setup.TLSKey})
	}
	if e.scriptPath != "" {
		if err := e.runScript(ctx, setup.ScriptText, out); err != nil {
			return nil, fmt.Errorf("env script %s: %w", e.scriptPath, err)
		}
		e.variables = overlay(e.variables, setup.NodeEnv)
	}
	for _, name := range []schemas.Variable{"NCCL_TESTS_SPLIT", "NCCL_TESTS_SPLIT_MASK"} {
		if e.variables[name] != "" {
			return nil, fmt.Errorf("%s is set, but only nccl-tests reads it; unset it, and use rccl.run.split", name)
		}
	}
	e.settleKey(setup.TLSKey)
	return e, nil
}

func (e *rankEnv) runScript(ctx context.Context, sent *string, out *outbox) error {
	text, path := sent, e.scriptPath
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
	e.scriptSHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(*text)))

	output, err := newScriptOutput()
	if err != nil {
		return err
	}
	state, err := source(ctx, path, sent, formatEnviron(e.variables), output.writeEnd)
	printed := output.finish()
	// No line is logged before the secrets that it may hold are known.
	e.variables = parseEnviron(state.Environ)
	out.redactor.Add(e.variables)
	out.redactor.Add(literalAssignments(*text))
	log := func(line string) { out.log("[env script] " + line) }
	for i, line := range printed {
		if sent != nil {
			printed[i] = strings.ReplaceAll(line, sentScriptFile, path)
		}
		log(printed[i])
	}
	output.logJobs(log)
	if err != nil {
		const maxQuoted = 10
		if len(printed) > 0 {
			err = fmt.Errorf("%w. It printed:\n%s", err, strings.Join(printed[max(0, len(printed)-maxQuoted):], "\n"))
		}
		return err
	}
	e.variables[wire.MarkerVariable] = os.Getenv(wire.MarkerVariable)
	return state.adopt()
}

var literalAssignment = regexp.MustCompile(`([A-Za-z_][A-Za-z0-9_]*)=["']?([^\s"'$;]+)`)

// literalAssignments finds values in a script's text, since a script that fails hands over no variables.
func literalAssignments(script string) wire.Variables {
	variables := wire.Variables{}
	for _, match := range literalAssignment.FindAllStringSubmatch(script, -1) {
		variables[schemas.Variable(match[1])] += match[2] + "\n"
	}
	return variables
}

// settleKey takes the TLS key from the runner or else from the environment.
func (e *rankEnv) settleKey(fromRunner *string) {
	e.tlsKey = fromRunner
	if own, set := e.variables[schemas.TLSKeyVariable]; set {
		delete(e.variables, schemas.TLSKeyVariable)
		e.tlsKey = cmp.Or(fromRunner, &own)
		if own != *e.tlsKey {
			e.keyProblem = "the env script sets another TLS key than the runner has; keep only one"
		}
	}
	if e.tlsKey != nil {
		if err := schemas.CheckTLSKey(*e.tlsKey); err != nil {
			e.keyProblem = err.Error()
		}
	}
}

func (e *rankEnv) describe(setup lifecycle.NodeSetup, redactor *redact.Redactor) lifecycle.NodeInfo {
	info := lifecycle.NodeInfo{ScriptPath: e.scriptPath, ScriptSHA256: e.scriptSHA256, Vars: schemas.Env{}, KeyProblem: e.keyProblem}
	for name, value := range e.variables {
		if name.Captured() || slices.Contains(setup.Capture, name) {
			info.Vars[name] = redactor.Text(value)
		}
	}
	if e.tlsKey != nil {
		proof := hmac.New(sha256.New, []byte(*e.tlsKey))
		proof.Write([]byte(setup.Nonce))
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
