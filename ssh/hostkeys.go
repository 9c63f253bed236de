package ssh

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/skeema/knownhosts"
	cryptossh "golang.org/x/crypto/ssh"

	"muster/schemas"
)

// hostKeys verifies hosts against known_hosts files.
type hostKeys struct {
	databases map[string]*knownhosts.HostKeyDB

	mutex sync.Mutex
	// accepted holds the keys that this run has added, by address.
	accepted map[string][]byte
}

func newHostKeys() *hostKeys {
	return &hostKeys{databases: map[string]*knownhosts.HostKeyDB{}, accepted: map[string][]byte{}}
}

// verifier returns the check for one address, and the key types known for it.
// Offering only those keeps a server with several keys from looking changed.
func (h *hostKeys) verifier(files []string, address string, policy schemas.HostKeyPolicy) (cryptossh.HostKeyCallback, []string, error) {
	name := strings.Join(files, " or ")
	database := h.databases[name]
	if database == nil {
		var err error
		database, err = readKnownHosts(files)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read the known hosts: %w; correct that file, or set ssh.known_hosts", err)
		}
		h.databases[name] = database
	}

	verify := func(_ string, remote net.Addr, key cryptossh.PublicKey) error {
		// If no known authority has signed a certificate, OpenSSH checks the bare key in it. So does this.
		err := database.HostKeyCallback()(address, remote, key)
		if certificate, ok := key.(*cryptossh.Certificate); ok && err != nil {
			key = certificate.Key
			err = database.HostKeyCallback()(address, remote, key)
		}
		fingerprint := key.Type() + " " + cryptossh.FingerprintSHA256(key)
		switch {
		case knownhosts.IsHostKeyChanged(err):
			return fmt.Errorf("its host key has changed: %s is not the one in %s; if the node was reinstalled, remove the old key with ssh-keygen -R", fingerprint, name)
		case knownhosts.IsHostUnknown(err) && policy == schemas.HostKeyAcceptNew:
			return h.accept(files[0], address, key)
		case knownhosts.IsHostUnknown(err):
			return fmt.Errorf("its host key, %s, is not in %s; add it, or set ssh.host_key_policy to accept-new", fingerprint, name)
		}
		return err
	}
	return verify, database.HostKeyAlgorithms(address), nil
}

// readKnownHosts passes over the files that do not exist.
func readKnownHosts(files []string) (*knownhosts.HostKeyDB, error) {
	var existing []string
	for _, file := range files {
		err := checkFile(file, maxKnownHostsBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		existing = append(existing, file)
	}
	return knownhosts.NewDB(existing...)
}

func (h *hostKeys) accept(path, address string, key cryptossh.PublicKey) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if earlier, ok := h.accepted[address]; ok {
		if !bytes.Equal(earlier, key.Marshal()) {
			return errors.New("its host key has changed during this run")
		}
		return nil
	}
	line := knownhosts.Line([]string{address}, key) + "\n"
	if text, _ := readLimited(path, maxKnownHostsBytes); len(text) > 0 && text[len(text)-1] != '\n' {
		line = "\n" + line
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // the next call reports it
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.WriteString(line)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot record its new host key: %w", err)
	}
	h.accepted[address] = key.Marshal()
	return nil
}
