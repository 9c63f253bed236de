package ssh

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/melbahja/goph"
	cryptossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// A keyring loads each of the user's keys once.
type keyring struct {
	passphrase func(keyFile string) (string, error)
	agentConn  net.Conn
	agentKeys  []cryptossh.Signer
	loaded     map[string]loadedKey
}

type loadedKey struct {
	signer cryptossh.Signer
	err    error
}

func newKeyring(passphrase func(string) (string, error)) *keyring {
	const timeout = 5 * time.Second
	k := &keyring{passphrase: passphrase, loaded: map[string]loadedKey{}}
	// A stale or silent agent counts as an empty one.
	if conn, err := net.DialTimeout("unix", os.Getenv("SSH_AUTH_SOCK"), timeout); err == nil {
		_ = conn.SetDeadline(time.Now().Add(timeout))
		k.agentKeys, _ = agent.NewClient(conn).Signers()
		_ = conn.SetDeadline(time.Time{})
		k.agentConn = conn
	}
	return k
}

func (k *keyring) close() {
	if k.agentConn != nil {
		_ = k.agentConn.Close()
	}
}

// identities are the keys that are configured for one host.
type identities struct {
	// required is the cluster file's key, and listed are the client config's.
	required     string
	listed       []string
	certificates []string
	filesOnly    bool
}

// choose returns the keys to offer, files before the agent's, and a description of them.
func (k *keyring) choose(ids identities) (signers []cryptossh.Signer, description string, err error) {
	files := ids.listed
	if ids.required != "" {
		if _, err := k.load(ids.required, true); err != nil {
			return nil, "", err
		}
		files = append([]string{ids.required}, files...)
	}
	named := len(files) > 0
	if !named {
		files = []string{expandHome("~/.ssh/id_ed25519"), expandHome("~/.ssh/id_ecdsa"), expandHome("~/.ssh/id_rsa")}
	}
	var tried []string
	for _, file := range files {
		// Ask for a passphrase only where the key is likely to be needed.
		signer, err := k.load(file, len(signers) == 0 && (named || len(k.agentKeys) == 0))
		switch {
		case err == nil:
			signers = append(append(signers, certified(signer, append([]string{file + "-cert.pub"}, ids.certificates...))...), signer)
			tried = append(tried, file)
		case named || !errors.Is(err, fs.ErrNotExist):
			tried = append(tried, err.Error())
		}
	}
	if !ids.filesOnly && len(k.agentKeys) > 0 {
		signers = append(signers, k.agentKeys...)
		tried = append(tried, "the agent's keys")
	}
	if len(signers) == 0 {
		return nil, "", errors.New(strings.Join(append(tried, "there is no SSH key to log in with; set ssh.key_file, or add a key to ssh-agent"), "; "))
	}
	return signers, strings.Join(tried, ", "), nil
}

func (k *keyring) load(file string, mayAsk bool) (cryptossh.Signer, error) {
	if key, ok := k.loaded[file]; ok {
		return key.signer, key.err
	}
	var signer cryptossh.Signer
	text, err := readLimited(file, maxKeyBytes)
	if err == nil {
		signer, err = goph.GetSignerForRawKey(text, "")
	}
	if locked, ok := errors.AsType[*cryptossh.PassphraseMissingError](err); ok {
		inAgent := slices.IndexFunc(k.agentKeys, func(s cryptossh.Signer) bool {
			return locked.PublicKey != nil && bytes.Equal(s.PublicKey().Marshal(), locked.PublicKey.Marshal())
		})
		switch {
		case inAgent >= 0:
			signer, err = k.agentKeys[inAgent], nil
		case !mayAsk || k.passphrase == nil:
			return nil, fmt.Errorf("key %s is encrypted; add it to ssh-agent, or name it in ssh.key_file and run muster on a terminal", file)
		default:
			var passphrase string
			passphrase, err = k.passphrase(file)
			if err == nil {
				signer, err = goph.GetSignerForRawKey(text, passphrase)
			}
		}
	}
	if err != nil {
		err = fmt.Errorf("cannot use key %s: %w", file, err)
	}
	k.loaded[file] = loadedKey{signer, err}
	return signer, err
}

// certified pairs a key with those of the files that hold a certificate for it.
func certified(signer cryptossh.Signer, files []string) (signers []cryptossh.Signer) {
	for _, file := range files {
		text, _ := readLimited(file, maxKeyBytes) // most keys have none
		key, _, _, _, _ := cryptossh.ParseAuthorizedKey(text)
		if certificate, ok := key.(*cryptossh.Certificate); ok {
			if paired, err := cryptossh.NewCertSigner(certificate, signer); err == nil {
				signers = append(signers, paired)
			}
		}
	}
	return signers
}
