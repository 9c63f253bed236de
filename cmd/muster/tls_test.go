package main

import (
	"fmt"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

const tlsKey = "0f1e2d3c4b5a69788796a5b4c3d2e1f0-a-test-key"

func (o *outcome) keepsSecret(secrets ...string) *outcome {
	o.Helper()
	for _, secret := range secrets {
		o.expect(!strings.Contains(o.everythingWritten(), secret), "%q was written:\n%s", secret, o.everythingWritten())
	}
	return o
}

func TestEachSourceOfATLSKey(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ env, script, run string }{
		"runner's environment": {env: schemas.TLSKeyVariable + "=" + tlsKey},
		"env script":           {script: fmt.Sprintf("set -x; export %s=%s; echo $%[1]s", schemas.TLSKeyVariable, tlsKey)},
		"key file":             {run: "tls: {key_file: key}"},
		"fresh key":            {run: "tls: {generate: true}"},
	} {
		t.Run(name, func(t *testing.T) {
			bothLaunchers(t, func(b *bed, _ string) {
				b.write("key", tlsKey+"\n")
				b.env = append(b.env, strings.Fields(test.env)...)
				p := b.start(spec{standIn: schemas.RCCL, run: test.run, script: "export STANDIN_CHATTY=hi STANDIN_FAULT=pause@timed@0\n" + test.script}, "--output", "verbose")
				b.awaitFault()
				holders := testbed.Processes(schemas.TLSKeyVariable + "=" + tlsKey)
				for pid, line := range testbed.Processes(b.tag) {
					if _, holds := holders[pid]; holds && pid != p.cmd.Process.Pid || strings.Contains(line, tlsKey) {
						b.Errorf("%s shows the key", line)
					}
				}
				b.resume()
				o := p.finish().exits(0).keepsSecret(tlsKey).says("logs the key [redacted]")
				o.expect(strings.Count(o.stderr, ", encrypted,") == 2 && o.Environment.TLS, "not every rank encrypted")
			})
		})
	}
}

func TestAKeyNeverLeadsToAPlaintextRun(t *testing.T) {
	t.Parallel()
	export := "export " + schemas.TLSKeyVariable + "="
	for name, test := range map[string]struct {
		backend         schemas.Backend
		script, message string
	}{
		"older library": {schemas.NCCL, export + tlsKey, "has no ncclSetEncryption"},
		"host backend":  {"", export + tlsKey, "host backend cannot encrypt"},
		"empty key":     {schemas.RCCL, export, "has 0 bytes"},
		"short key":     {schemas.RCCL, export + tlsKey[:31], "has 31 bytes"},
		"missing on n3": {schemas.RCCL, `[ -n "$ODD" ] || ` + export + tlsKey, "n3: has no TLS key"},
		"other on n3":   {schemas.RCCL, export + tlsKey + "$ODD", "n3: has a different TLS key"},
		"script fails":  {schemas.RCCL, "set -x; " + export + tlsKey + "; echo $" + schemas.TLSKeyVariable + "; false", "it failed"},
	} {
		t.Run(name, func(t *testing.T) {
			o := parallelBed(t).overSSH(0).nodes("", "", "env: {ODD: yes}").run(spec{ranks: 3, perNode: 1, standIn: test.backend, script: test.script})
			o.exits(3).statuses(skipped).says(test.message).keepsSecret(tlsKey[:31]).expect(!o.Environment.TLS, "run.json claims TLS")
		})
	}
}

func TestSecretLookingVariablesAreRedacted(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("env: {SITE_PASSWORD: node-secret}")
	b.run(spec{
		standIn: schemas.RCCL, out: "export_raw: true",
		script: "export NCCL_API_TOKEN=script-secret; export NCCL_URL=https://$NCCL_API_TOKEN@example.com STANDIN_CHATTY=$SITE_PASSWORD",
		matrix: "kind: cartesian, dimensions: {env.HF_TOKEN: [case-secret, other-secret]}",
	}, "--output", "verbose").exits(0).statuses(passed, passed).keepsSecret("node-secret", "script-secret", "case-secret", "other-secret")
}
