package signature

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs a script in a directory, without an agent.
func shell(dir, script string) (string, error) {
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "SSH_AUTH_SOCK=")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func mustShell(t *testing.T, dir, script string) {
	t.Helper()
	if output, err := shell(dir, script); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// newRun makes a directory with files of odd names. Keys go into its parent.
func newRun(t *testing.T) string {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Skip("ssh-keygen is not installed")
	}
	dir := filepath.Join(t.TempDir(), "run")
	must(t, os.MkdirAll(filepath.Join(dir, "logs"), 0o777))
	for _, name := range []string{
		"run.json", "logs/n1.log", "logs/SHA256SUMS", "-", " space ", "*star", `back\n`, "new\nline", "return\r", "\x1b[2J", "\xff", ".hidden", "SHA256SUMS.02.sig",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("of "+name), 0o666))
	}
	return dir
}

func read(t *testing.T, dir, name string) []byte {
	text, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return text
}

func newKey(t *testing.T, dir, name, kind string) ssh.Signer {
	mustShell(t, dir, "ssh-keygen -q -N '' -f ../"+name+" -t "+kind)
	signer, err := ssh.ParsePrivateKey(read(t, dir, "../"+name))
	must(t, err)
	return signer
}

func certified(t *testing.T, dir, name string, signer ssh.Signer) ssh.Signer {
	certificate, _, _, _, err := ssh.ParseAuthorizedKey(read(t, dir, "../"+name+"-cert.pub"))
	must(t, err)
	signer, err = ssh.NewCertSigner(certificate.(*ssh.Certificate), signer)
	must(t, err)
	return signer
}

func approve() error { return nil }

func mustSign(t *testing.T, dir string, signer ssh.Signer) Signed {
	t.Helper()
	signed, err := Sign(dir, signer, approve)
	must(t, err)
	return signed
}

const opensshVerify = "ssh-keygen -Y verify -f ../allowed -I ann -n muster -s SHA256SUMS.sig"

func TestOpenSSHAndCoreutilsAcceptWhatIsSignedHereAndTheOtherWayRound(t *testing.T) {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa -b 2048"} {
		dir := newRun(t)
		key := newKey(t, dir, "key", kind)
		newKey(t, dir, "ca", "ed25519")
		mustShell(t, dir, `ssh-keygen -q -s ../ca -I id -n ann ../key.pub
			{ echo ann $(cat ../key.pub); echo ann cert-authority $(cat ../ca.pub); } >../allowed`)
		for _, signer := range []ssh.Signer{key, certified(t, dir, "key", key)} {
			mustSign(t, dir, signer)
			mustShell(t, dir, opensshVerify+` <SHA256SUMS; sha256sum --strict -c SHA256SUMS
				test $(find . -type f -printf . | wc -c) = $(($(wc -l <SHA256SUMS) + 2)); rm SHA256SUMS SHA256SUMS.sig`)
		}

		mustShell(t, dir, `find . -type f -print0 | xargs -0 sha256sum >../sums; mv ../sums SHA256SUMS
			ssh-keygen -q -Y sign -f ../key -n muster SHA256SUMS
			ssh-keygen -q -Y sign -f ../key-cert.pub -n muster -O hashalg=sha256 <SHA256SUMS >SHA256SUMS.2.sig`)
		result, err := Check(dir)
		must(t, err)
		signers, err := ReadSigners(filepath.Join(dir, "../allowed"))
		must(t, err)
		if len(result.Problems) > 0 || len(result.Signatures) != 2 {
			t.Fatalf("%s: got %+v", kind, result)
		}
		for _, signature := range result.Signatures {
			_, err := signers.Identify(signature.Key, time.Now())
			must(t, err)
		}
	}
}

func TestEveryChangeIsFoundAndKeepsASecondSignerFromSigning(t *testing.T) {
	keys := newRun(t)
	first, second := newKey(t, keys, "key", "ed25519"), newKey(t, keys, "second", "ed25519")
	for script, want := range map[string]string{
		"echo >>logs/n1.log":                                `"logs/n1.log" was changed`,
		"echo >>logs/SHA256SUMS":                            `"logs/SHA256SUMS" was changed`,
		"rm $'\\e[2J'":                                      `"\x1b[2J" is missing`,
		"mkdir .a; touch .a/report.html":                    `".a/report.html" was added`,
		"mv run.json old.json":                              `"run.json" was renamed to "old.json"`,
		"mv run.json ..; ln -s ../run.json":                 `"run.json" is a symbolic link`,
		"mv logs ..; ln -s ../logs":                         `"logs" is a symbolic link`,
		"mv SHA256SUMS ..; ln -s ../SHA256SUMS":             `"SHA256SUMS" is a symbolic link`,
		"rm run.json; mkfifo run.json":                      `"run.json" is not a regular file`,
		"rm SHA256SUMS":                                     "SHA256SUMS is missing",
		"touch new; sha256sum new >>SHA256SUMS":             "SHA256SUMS.sig does not fit SHA256SUMS",
		"tail -1 SHA256SUMS >../l; cat ../l >>SHA256SUMS":   "a second time",
		"echo '<html>' >SHA256SUMS.7.sig":                   "SHA256SUMS.7.sig holds something else",
		"echo '<html>' >>SHA256SUMS.sig":                    "SHA256SUMS.sig holds something else",
		"sed -i '1i <html>' SHA256SUMS.sig":                 "SHA256SUMS.sig holds something else",
		"rm *S.sig; ssh-keygen -Y sign -f $K -n git SHA*MS": `namespace "git"`,
	} {
		dir := newRun(t)
		mustSign(t, dir, first)
		mustShell(t, dir, "K="+keys+"/../key; "+script)
		result, err := Check(dir)
		if must(t, err); !strings.Contains(strings.Join(result.Problems, "\n"), want) {
			t.Errorf("%s: got %q, want %s", script, result.Problems, want)
		}
		if _, err := Sign(dir, second, approve); !errors.As(err, new(*Refusal)) {
			t.Errorf("%s: signing gives %v", script, err)
		}
	}
}

func TestFurtherSignersSignTheSameList(t *testing.T) {
	dir := newRun(t)
	first, second := newKey(t, dir, "first", "ed25519"), newKey(t, dir, "key", "ed25519")
	var got []string
	for _, signer := range []ssh.Signer{first, second, first} {
		signed := mustSign(t, dir, signer)
		got = append(got, fmt.Sprint(signed.File, " ", signed.Already))
	}
	if text := strings.Join(got, ", "); text != "SHA256SUMS.sig false, SHA256SUMS.2.sig false, SHA256SUMS.sig true" {
		t.Error(text)
	}
	mustShell(t, dir, "echo ann $(cat ../key.pub) >../allowed; "+strings.Replace(opensshVerify, ".sig", ".2.sig", 1)+" <SHA256SUMS")
}

func TestNothingIsWrittenForALinkAPipeOrAFileThatStillGrows(t *testing.T) {
	key := newKey(t, newRun(t), "key", "ed25519")
	for name, spoil := range map[string]func(dir string) error{
		"a link": func(dir string) error { return os.Symlink("run.json", filepath.Join(dir, "link")) },
		"a pipe": func(dir string) error { return syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600) },
		"growth": func(dir string) error { return os.WriteFile(filepath.Join(dir, "logs/n1.log"), nil, 0o600) },
	} {
		dir := newRun(t)
		_, err := Sign(dir, key, func() error { return spoil(dir) })
		if !errors.As(err, new(*Refusal)) || Present(dir) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAllowedSignersMeanWhatTheyMeanToOpenSSH(t *testing.T) {
	dir := newRun(t)
	key := newKey(t, dir, "key", "ed25519")
	newKey(t, dir, "ca", "ed25519")
	names := strings.NewReplacer("KEY", strings.TrimSpace(string(read(t, dir, "../key.pub"))), "CA", strings.TrimSpace(string(read(t, dir, "../ca.pub"))))
	for _, c := range []struct {
		// certificate has the options with which the key is certified, if it is.
		certificate, allowed string
		want                 bool
	}{
		{"", "# a comment\n\nbob CA\n\tann,bob\tKEY\r", true},
		{"", `"ann,bob smith" KEY`, true},
		{"", "ann CA", false},
		{"", `ann namespaces="git,mu?t*" KEY`, true},
		{"", `ann namespaces="git,muster2" KEY`, false},
		{"", `ann NAMESPACES="*,!muster" KEY`, false},
		{"", "ann namespaces=\"git\" KEY\nann KEY", true},
		{"", `ann valid-after="20300601Z",valid-before="203006011200Z" KEY`, true},
		{"", `ann valid-after="20300601120001Z" KEY`, false},
		{"", `ann valid-before="20300601115959Z" KEY`, false},
		{"", "ann cert-authority KEY", false},
		{"-n bob,ann -O force-command=true", "a* cert-authority CA", true},
		{"-n ann", "ann CA", false},
		{"-n ann", "ann KEY", false},
		{"-n ann", "ann cert-authority KEY", false},
		{"-n ann", "*,!ann cert-authority CA", false},
		{"-n ann", `ann cert-authority,namespaces="git" CA`, false},
		{"-n bob", "ann cert-authority CA", false},
		{"-n ann -h", "ann cert-authority CA", false},
		{"-z 1", "ann cert-authority CA", false},
		{"-n ann -V 20300101:20310101", "ann cert-authority CA", true},
		{"-n ann -V 20290101:20300101", "ann cert-authority CA", false},
		{"-n ann -V 20310101:20320101", "ann cert-authority CA", false},
	} {
		signer := key
		if c.certificate != "" {
			mustShell(t, dir, "ssh-keygen -q -s ../ca -I id "+c.certificate+" ../key.pub")
			signer = certified(t, dir, "key", key)
		}
		signed := mustSign(t, dir, signer)
		text := names.Replace(c.allowed) + "\n"
		must(t, os.WriteFile(filepath.Join(dir, "../allowed"), []byte(text), 0o600))
		output, theirs := shell(dir, "trap 'rm SHA256SUMS SHA256SUMS.sig' EXIT; "+opensshVerify+" -O verify-time=203006011200Z <SHA256SUMS")
		signers, err := parseSigners("allowed", text)
		must(t, err)
		_, ours := signers.Identify(signed.Key, time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC))
		if (ours == nil) != c.want || (theirs == nil) != c.want {
			t.Errorf("%+v: muster says %v, and ssh-keygen %s", c, ours, output)
		}
	}
}

const someKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

func TestALineThatCannotBeHonouredIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		someKey:                                        "is not a name followed by a public key",
		"ann verify-required " + someKey:               `"verify-required", which muster does not know`,
		"ann namespaces=git " + someKey:                "needs a value in quotes",
		`ann valid-before="2030" ` + someKey:           "is not a time",
		`ann namespaces="a",namespaces="b" ` + someKey: "twice",
	} {
		_, err := parseSigners("allowed", "bob "+someKey+"\n"+line)
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "allowed:2: ") || !strings.Contains(text, want) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func FuzzSums(f *testing.F) {
	f.Add("a\\n\n\r")
	f.Add(strings.Repeat("0", 64) + " *./a\n")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseSums([]byte(text))
		if !filepath.IsLocal(text) || filepath.Clean(text) != text {
			return
		}
		written := sums{text: strings.Repeat("0", 64)}
		if got, err := parseSums(written.marshal()); err != nil || !maps.Equal(got, written) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func FuzzSigners(f *testing.F) {
	f.Add(`"a b" cert-authority,namespaces="m*,!x",valid-after="20300101Z" ` + someKey)
	f.Fuzz(func(_ *testing.T, text string) {
		if signers, err := parseSigners("allowed", text); err == nil {
			_, _ = signers.Identify(signers.lines[0].key, time.Now())
		}
	})
}
