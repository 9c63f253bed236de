package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/skeema/knownhosts"
	cryptossh "golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"
)

// knownHostsFiles reads each known_hosts file once for all nodes, and adds to them.
type knownHostsFiles struct {
	mutex sync.Mutex
	files map[string]knownHostsFile
	// added holds the keys that this run has accepted, since the files are not read again for those.
	added map[addedHost]string
}

type knownHostsFile struct {
	// database is nil if the file is missing or has no key.
	database *knownhosts.HostKeyDB
	version  fileVersion
	err      error
}

type addedHost struct{ file, address string }

type fileVersion struct{ size, modified int64 }

func versionOf(path string) fileVersion {
	info, err := os.Stat(path)
	if err != nil {
		return fileVersion{}
	}
	return fileVersion{info.Size(), info.ModTime().UnixNano()}
}

func newKnownHostsFiles() *knownHostsFiles {
	return &knownHostsFiles{files: map[string]knownHostsFile{}, added: map[addedHost]string{}}
}

// databases returns the content of those of the files that have any. Unless they are required,
// it passes over the same faults as ssh.
func (k *knownHostsFiles) databases(paths []string, required bool) ([]*knownhosts.HostKeyDB, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	var databases []*knownhosts.HostKeyDB
	for _, path := range paths {
		file, read := k.files[path]
		if !read {
			file.version = versionOf(path)
			file.database, file.err = readKnownHosts(path)
			k.files[path] = file
		}
		if file.err != nil && (required || !ignoredBySSH(file.err)) {
			return nil, fmt.Errorf("cannot read the known hosts: %s: %w; correct that file", path, file.err)
		}
		if file.database != nil {
			databases = append(databases, file.database)
		}
	}
	return databases, nil
}

// forgetChanged has those of the files read again that were written since they were read.
func (k *knownHostsFiles) forgetChanged(paths []string) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, path := range paths {
		if k.files[path].version != versionOf(path) {
			delete(k.files, path)
		}
	}
}

// readKnownHosts returns nil for a file that is missing.
func readKnownHosts(path string) (*knownhosts.HostKeyDB, error) {
	err := checkFile(path, maxKnownHostsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return knownhosts.NewDB(path)
}

// ignoredBySSH reports whether an error is that of a file which is not the user's to read, or has no valid line.
func ignoredBySSH(err error) bool {
	return errors.Is(err, fs.ErrPermission) || err != nil && strings.Contains(err.Error(), "no valid entries")
}

var errChangedDuringRun = errors.New("its host key has changed during this run")

// add appends a host's key to a file, unless this run has done so already.
func (k *knownHostsFiles) add(path, address string, key cryptossh.PublicKey, hashed bool) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	host, text := addedHost{path, address}, string(cryptossh.MarshalAuthorizedKey(key))
	if earlier, ok := k.added[host]; ok {
		if earlier != text {
			return errChangedDuringRun
		}
		return nil
	}
	k.added[host] = text
	name := knownhosts.Normalize(address)
	if hashed {
		name = xknownhosts.HashHostname(name)
	}
	return appendLine(path, name+" "+text)
}

func appendLine(path, line string) error {
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // The next call reports it.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	last := make([]byte, 1)
	if size, _ := file.Seek(0, io.SeekEnd); size > 0 {
		if _, err := file.ReadAt(last, size-1); err == nil && last[0] != '\n' {
			line = "\n" + line
		}
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}

// commandWord matches a word of a KnownHostsCommand, which no shell sees.
var (
	commandWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	quotedPart  = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// askKnownHostsCommand returns nil if the command knows no key. key is nil until the host has shown one.
func askKnownHostsCommand(ctx context.Context, line string, t tokens, address string, key cryptossh.PublicKey) (*knownhosts.HostKeyDB, error) {
	t = maps.Clone(t)
	maps.Copy(t, tokens{'H': knownhosts.Normalize(address), 'I': "ORDER", 'f': "NONE", 'K': "NONE", 't': "NONE"})
	if key != nil {
		encoded := strings.Fields(string(cryptossh.MarshalAuthorizedKey(key)))[1]
		maps.Copy(t, tokens{'I': "HOSTNAME", 'f': cryptossh.FingerprintSHA256(key), 'K': encoded, 't': key.Type()})
	}
	var args []string
	for _, word := range commandWord.FindAllString(line, -1) {
		args = append(args, t.expandWithVariables(quotedPart.ReplaceAllString(word, "$1$2")))
	}
	text, err := output(ctx, args)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("its KnownHostsCommand did not finish within timeouts.connect")
	}
	if err != nil {
		return nil, fmt.Errorf("its KnownHostsCommand failed: %w", err)
	}

	// The library reads only files.
	file, err := os.CreateTemp("", "muster-known-hosts-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	database, err := readKnownHosts(file.Name())
	if ignoredBySSH(err) {
		return nil, nil
	}
	return database, err
}

// A keyStatus is what the known hosts say of a key. Of two answers the greater one counts.
type keyStatus int

const (
	keyUnknown keyStatus = iota
	keyChanged
	keyKnown
	keyRevoked
)

// lookUp checks the bare key of a certificate too, as ssh does if no known authority has signed it.
func lookUp(database *knownhosts.HostKeyDB, address string, key cryptossh.PublicKey) keyStatus {
	check := func(key cryptossh.PublicKey) error { return database.HostKeyCallback()(address, &net.TCPAddr{}, key) }
	isRevoked := func(err error) bool {
		_, revoked := errors.AsType[*xknownhosts.RevokedError](err)
		return revoked
	}
	certificate, isCertificate := key.(*cryptossh.Certificate)
	err := check(bareKey(key))
	switch {
	case isRevoked(err), isCertificate && isRevoked(check(certificate.SignatureKey)):
		return keyRevoked
	case err == nil, isCertificate && check(certificate) == nil:
		return keyKnown
	case knownhosts.IsHostKeyChanged(err):
		// The library says so even if all that it has for the host is an authority.
		for _, known := range database.HostKeys(address) {
			if !known.Cert {
				return keyChanged
			}
		}
	}
	return keyUnknown
}

func bareKey(key cryptossh.PublicKey) cryptossh.PublicKey {
	if certificate, ok := key.(*cryptossh.Certificate); ok {
		return certificate.Key
	}
	return key
}
