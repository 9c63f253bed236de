package ssh

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/melbahja/goph"
	cryptossh "golang.org/x/crypto/ssh"
)

// A keyring loads each of the user's keys once, and connects to each agent once.
type keyring struct {
	passphrase func(keyFile string) (string, error)

	// mutex is held while a passphrase is asked for, so that there is one prompt at a time.
	mutex  sync.Mutex
	agents map[string]*keyAgent
	files  map[string]*keyFile
}

func newKeyring(passphrase func(string) (string, error)) *keyring {
	return &keyring{passphrase: passphrase, agents: map[string]*keyAgent{}, files: map[string]*keyFile{}}
}

func (k *keyring) close() {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, agent := range k.agents {
		agent.close()
	}
}

// A keyFile has a signer, an encrypted text that nobody has been asked about yet, or an error.
type keyFile struct {
	path      string
	signer    cryptossh.Signer
	encrypted []byte
	err       error
	// public is known for many keys that cannot be used from their files, such as a hardware token's. An agent may hold those.
	public cryptossh.PublicKey
}

func readKeyFile(path string) *keyFile {
	f := &keyFile{path: path}
	text, err := readKeyText(path)
	if err == nil {
		f.signer, err = goph.GetSignerForRawKey(text, "")
	}
	if err == nil {
		return f
	}
	if locked, ok := errors.AsType[*cryptossh.PassphraseMissingError](err); ok {
		f.encrypted = text
		f.public = locked.PublicKey
	} else {
		f.err = fmt.Errorf("cannot use key %s: %w", path, err)
		f.public, _, _, _, _ = cryptossh.ParseAuthorizedKey(text)
	}
	if f.public == nil {
		f.public = readPublicKey(path + ".pub")
	}
	return f
}

// readPublicKey returns nil unless the file holds a public key or a certificate.
func readPublicKey(path string) cryptossh.PublicKey {
	text, _ := readKeyText(path)
	key, _, _, _, _ := cryptossh.ParseAuthorizedKey(text)
	return key
}

// decrypt asks for the passphrase, unless that has been done.
func (f *keyFile) decrypt(ask func(string) (string, error)) {
	if f.encrypted == nil {
		return
	}
	passphrase, err := ask(f.path)
	if err == nil {
		f.signer, err = goph.GetSignerForRawKey(f.encrypted, passphrase)
	}
	if err != nil {
		f.err = fmt.Errorf("cannot use key %s: %w", f.path, err)
	}
	f.encrypted = nil
}

// A lockedKey offers a key whose passphrase has not been asked for. Signing with it
// returns the key itself as the error, which tells that the host would accept it.
type lockedKey struct{ file *keyFile }

func (l lockedKey) Error() string                  { return "key " + l.file.path + " is encrypted" }
func (l lockedKey) PublicKey() cryptossh.PublicKey { return l.file.public }

func (l lockedKey) Sign(io.Reader, []byte) (*cryptossh.Signature, error) { return nil, l }

func (l lockedKey) SignWithAlgorithm(io.Reader, []byte, string) (*cryptossh.Signature, error) {
	return nil, l
}

func (k *keyring) unlock(key lockedKey) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	key.file.decrypt(k.passphrase)
}

// identities are the keys that are configured for one host.
type identities struct {
	// required is the cluster file's key, and listed are the client config's.
	required string
	listed   []string
	// listedAreDefaults says that the client config names no key itself.
	listedAreDefaults bool
	certificates      []string
	filesOnly         bool
	agentSocket       string
}

// An offer is the keys to try on a host, in order.
type offer struct {
	signers []cryptossh.Signer
	// tried describes them, and the keys that could not be used.
	tried []string
}

// add offers a key after its certificates. It leaves out repeats, since sshd allows few attempts.
func (o *offer) add(signer cryptossh.Signer, certificates []string) {
	for _, candidate := range append(certified(signer, certificates), signer) {
		public := candidate.PublicKey().Marshal()
		if !slices.ContainsFunc(o.signers, func(s cryptossh.Signer) bool { return slices.Equal(s.PublicKey().Marshal(), public) }) {
			o.signers = append(o.signers, candidate)
		}
	}
}

// choose offers the keys that the user has named, then the agent's, then the default files, and last those that are still encrypted.
func (k *keyring) choose(ids identities, advice Advice) (offer, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.agents[ids.agentSocket] == nil {
		k.agents[ids.agentSocket] = openAgent(ids.agentSocket)
	}
	agent := k.agents[ids.agentSocket]

	var o offer
	var locked []lockedKey
	addFile := func(path string, named bool) error {
		// A passphrase is asked for in advance only if the key is likely to be needed.
		signer, err := k.load(path, agent, len(o.signers) == 0, advice)
		if key, ok := signer.(lockedKey); ok {
			locked = append(locked, key)
		} else if err == nil {
			o.add(signer, certificatesOf(path, ids))
		}
		if err == nil {
			o.tried = append(o.tried, path)
		} else if named || !errors.Is(err, fs.ErrNotExist) {
			o.tried = append(o.tried, err.Error())
		}
		return err
	}

	if ids.required != "" {
		if err := addFile(ids.required, true); err != nil {
			return offer{}, err
		}
	}
	if !ids.listedAreDefaults {
		for _, path := range ids.listed {
			_ = addFile(path, true) // The next key may work.
		}
	}
	if !ids.filesOnly && len(agent.keys) > 0 {
		for _, signer := range agent.keys {
			o.add(signer, ids.certificates)
		}
		o.tried = append(o.tried, "the agent's keys")
	}
	if ids.listedAreDefaults && ids.required == "" {
		for _, path := range ids.listed {
			_ = addFile(path, false)
		}
	}
	for _, key := range locked {
		o.add(key, certificatesOf(key.file.path, ids))
	}
	if len(o.signers) == 0 {
		return offer{}, errors.New(strings.Join(append(o.tried, "there is no SSH key to log in with; "+advice.noKey), "; "))
	}
	return o, nil
}

// load is called with the mutex held. Unless askNow is set, an encrypted key becomes a [lockedKey].
func (k *keyring) load(path string, agent *keyAgent, askNow bool, advice Advice) (cryptossh.Signer, error) {
	if k.files[path] == nil {
		k.files[path] = readKeyFile(path)
	}
	f := k.files[path]
	if inAgent := agent.key(f.public); inAgent != nil {
		return inAgent, nil
	}
	switch {
	case f.encrypted == nil:
	case k.passphrase != nil && askNow:
		f.decrypt(k.passphrase)
	case k.passphrase != nil && f.public != nil:
		return lockedKey{f}, nil
	default:
		return nil, fmt.Errorf("key %s is encrypted; %s", path, advice.encryptedKey)
	}
	return f.signer, f.err
}

func certificatesOf(path string, ids identities) []string {
	return append([]string{strings.TrimSuffix(path, ".pub") + "-cert.pub"}, ids.certificates...)
}

// certified pairs a key with those of the files that hold a certificate for it.
func certified(signer cryptossh.Signer, files []string) (signers []cryptossh.Signer) {
	for _, file := range files {
		if certificate, ok := readPublicKey(file).(*cryptossh.Certificate); ok {
			if paired, err := cryptossh.NewCertSigner(certificate, signer); err == nil {
				signers = append(signers, paired)
			}
		}
	}
	return signers
}
