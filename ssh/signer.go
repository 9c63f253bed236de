package ssh

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	cryptossh "golang.org/x/crypto/ssh"
)

// WithSigner calls use with the key that a file names. The file holds a private key, or else a public key or
// a certificate, whose private key is in the agent or in the file of the same name without -cert.pub or .pub.
// passphrase may be nil.
func WithSigner(file string, passphrase func(keyFile string) (string, error), use func(cryptossh.Signer) error) error {
	// The agent may ask its user to confirm, or to touch a token.
	const agentTimeout = 2 * time.Minute
	keys := signingKeys{agent: openAgent(os.Getenv(agentVariable)), passphrase: passphrase}
	defer keys.agent.close()
	signer, err := keys.signerOf(file)
	if err != nil {
		return err
	}
	if keys.agent.conn != nil {
		_ = keys.agent.conn.SetDeadline(time.Now().Add(agentTimeout))
	}
	return use(signer)
}

// signingKeys are the places where the key for a signature may be.
type signingKeys struct {
	agent      *keyAgent
	passphrase func(keyFile string) (string, error)
}

func (k signingKeys) signerOf(file string) (cryptossh.Signer, error) {
	text, err := readKeyText(file)
	if err != nil {
		return nil, fmt.Errorf("cannot use key %s: %w", file, err)
	}
	public, _, _, _, err := cryptossh.ParseAuthorizedKey(text)
	if err != nil {
		return k.privateKey(file, text)
	}
	certificate, isCertificate := public.(*cryptossh.Certificate)
	if !isCertificate {
		return k.privateHalf(file, public)
	}
	signer, err := k.privateHalf(file, certificate.Key)
	if err != nil {
		return nil, err
	}
	return cryptossh.NewCertSigner(certificate, signer)
}

// privateKey is given the file's text, since a pipe can be read only once.
func (k signingKeys) privateKey(file string, text []byte) (cryptossh.Signer, error) {
	signer, err := cryptossh.ParsePrivateKey(text)
	if locked, ok := errors.AsType[*cryptossh.PassphraseMissingError](err); ok {
		if inAgent := k.agent.key(locked.PublicKey); inAgent != nil {
			return inAgent, nil
		}
		if k.passphrase == nil {
			return nil, fmt.Errorf("key %s is encrypted; add it to ssh-agent, or run muster on a terminal", file)
		}
		var passphrase string
		passphrase, err = k.passphrase(file)
		if err == nil {
			signer, err = cryptossh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use key %s: %w; name an SSH private key, or the public key of one in ssh-agent", file, err)
	}
	return signer, nil
}

func (k signingKeys) privateHalf(file string, public cryptossh.PublicKey) (cryptossh.Signer, error) {
	if signer := k.agent.key(public); signer != nil {
		return signer, nil
	}
	private := strings.TrimSuffix(strings.TrimSuffix(file, ".pub"), "-cert")
	if _, err := os.Stat(private); private == file || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is a public key that ssh-agent does not have; add it with ssh-add, or name the private key", file)
	}
	text, err := readKeyText(private)
	if err != nil {
		return nil, fmt.Errorf("cannot use key %s: %w", private, err)
	}
	signer, err := k.privateKey(private, text)
	if err == nil && !bytes.Equal(signer.PublicKey().Marshal(), public.Marshal()) {
		return nil, fmt.Errorf("%s is not the private key of %s; name the key to sign with", private, file)
	}
	return signer, err
}
