package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	cryptossh "golang.org/x/crypto/ssh"

	"muster/schemas"
)

// strictness says which keys are accepted besides the known ones.
type strictness int

const (
	acceptKnown strictness = iota
	acceptNew
	// acceptChanged is StrictHostKeyChecking no. Only the client config can ask for it.
	acceptChanged
	// acceptAny is NoHostAuthenticationForLocalhost.
	acceptAny
)

// A hostKeyCheck verifies the key of one host.
type hostKeyCheck struct {
	dialer *Dialer
	// address is what the host is known as, and withoutPort what else ssh looks for, if anything.
	address, withoutPort string
	files                []string
	// recordIn takes a new key. It is empty if there is no such file.
	recordIn   string
	hashed     bool
	command    string
	tokens     tokens
	strictness strictness
}

func (d *Dialer) newHostKeyCheck(config hostConfig, t tokens) hostKeyCheck {
	const usualPort = "22"
	c := hostKeyCheck{dialer: d, tokens: t, hashed: config.isOn("hashknownhosts"), strictness: strictnessOf(d.settings.HostKeyPolicy, config)}
	name, port := strings.ToLower(config.get("hostname")), config.get("port")
	if alias := config.get("hostkeyalias"); alias != "" {
		name, port = strings.ToLower(alias), usualPort
	}
	c.address = net.JoinHostPort(name, port)
	if port != usualPort {
		c.withoutPort = net.JoinHostPort(name, usualPort)
	}

	if d.settings.KnownHosts != "" {
		c.recordIn = string(d.settings.KnownHosts)
		c.files = []string{c.recordIn}
		return c
	}
	userFiles := t.knownHostsFiles(config.optional("userknownhostsfile"))
	c.recordIn = cmp.Or(userFiles...)
	c.files = append(userFiles, t.knownHostsFiles(config.optional("globalknownhostsfile"))...)
	c.command = config.optional("knownhostscommand")
	return c
}

func strictnessOf(policy schemas.HostKeyPolicy, config hostConfig) strictness {
	hostname := config.get("hostname")
	address, _ := netip.ParseAddr(hostname)
	isLocal := hostname == "localhost" || address.IsLoopback()
	setting := config.get("stricthostkeychecking")
	switch {
	case policy == schemas.HostKeyStrict:
		return acceptKnown
	case policy == schemas.HostKeyAcceptNew:
		return acceptNew
	case isLocal && config.isOn("nohostauthenticationforlocalhost") && config.get("hostkeyalias") == "":
		return acceptAny
	case setting == "false", setting == "no":
		return acceptChanged
	case setting == "accept-new":
		return acceptNew
	default:
		// That includes "ask", since nobody can answer for a thousand nodes.
		return acceptKnown
	}
}

// fileDatabases insists on a file that the cluster file names, so that a wrong path never gets keys appended to it.
func (c hostKeyCheck) fileDatabases() ([]*knownhosts.HostKeyDB, error) {
	return c.dialer.knownHosts.databases(c.files, c.dialer.settings.KnownHosts != "")
}

// databases returns all that is known of hosts. key is nil until the host has shown one.
func (c hostKeyCheck) databases(ctx context.Context, key cryptossh.PublicKey) ([]*knownhosts.HostKeyDB, error) {
	databases, err := c.fileDatabases()
	if err != nil || c.command == "" {
		return databases, err
	}
	answer, err := askKnownHostsCommand(ctx, c.command, c.tokens, c.address, key)
	if answer != nil {
		databases = append(databases, answer)
	}
	return databases, err
}

// algorithms puts the types of key first that can be verified, so that a host with several keys does not look changed.
func (c hostKeyCheck) algorithms(ctx context.Context) ([]string, error) {
	databases, err := c.databases(ctx, nil)
	if err != nil {
		return nil, err
	}
	var known []knownhosts.PublicKey
	for _, address := range []string{c.address, c.withoutPort} {
		if len(known) > 0 || address == "" {
			break
		}
		for _, database := range databases {
			known = append(known, database.HostKeys(address)...)
		}
	}

	all := append(cryptossh.SupportedAlgorithms().HostKeys, cryptossh.InsecureAlgorithms().HostKeys...)
	var certificates, ofKnownKeys []string
	for _, algorithm := range all {
		// An authority of any type can sign keys of every type.
		if strings.Contains(algorithm, "-cert-") && slices.ContainsFunc(known, func(key knownhosts.PublicKey) bool { return key.Cert }) {
			certificates = append(certificates, algorithm)
		}
		if slices.ContainsFunc(known, func(key knownhosts.PublicKey) bool { return !key.Cert && key.Type() == keyTypeOf(algorithm) }) {
			ofKnownKeys = append(ofKnownKeys, algorithm)
		}
	}
	// A new host is recorded with the type that ssh would choose.
	var ordered []string
	for _, algorithm := range slices.Concat(certificates, ofKnownKeys, []string{cryptossh.KeyAlgoED25519}, all) {
		if !slices.Contains(ordered, algorithm) {
			ordered = append(ordered, algorithm)
		}
	}
	return ordered, nil
}

func keyTypeOf(algorithm string) string {
	if algorithm == cryptossh.KeyAlgoRSASHA256 || algorithm == cryptossh.KeyAlgoRSASHA512 {
		return cryptossh.KeyAlgoRSA
	}
	return algorithm
}

func (c hostKeyCheck) status(ctx context.Context, key cryptossh.PublicKey) (keyStatus, error) {
	databases, err := c.databases(ctx, key)
	statusAt := func(address string) keyStatus {
		status := keyUnknown
		for _, database := range databases {
			status = max(status, lookUp(database, address, key))
		}
		return status
	}
	status := statusAt(c.address)
	if status == keyUnknown && c.withoutPort != "" && statusAt(c.withoutPort) == keyKnown {
		status = keyKnown
	}
	return status, err
}

func (c hostKeyCheck) verify(ctx context.Context, key cryptossh.PublicKey, advice Advice) error {
	if c.strictness == acceptAny {
		return nil
	}
	status, err := c.status(ctx, key)
	if err == nil && status < keyKnown && c.strictness == acceptKnown {
		// A ProxyCommand may have written the key a moment ago, as that of SSSD does.
		c.dialer.knownHosts.forgetChanged(c.files)
		status, err = c.status(ctx, key)
	}
	key = bareKey(key)
	fingerprint := key.Type() + " " + cryptossh.FingerprintSHA256(key)
	switch {
	case err != nil, status == keyKnown:
		return err
	case status == keyRevoked:
		return fmt.Errorf("its host key, %s, or the authority that signed it is marked @revoked in %s; give the node a new key", fingerprint, c.where())
	case status == keyChanged && c.strictness == acceptChanged:
		c.dialer.warnOnce(&c.dialer.warnedOfChangedKey, fmt.Sprintf(
			"the host key of %s has changed; muster logs in to this and any other such host, because the SSH config turns StrictHostKeyChecking off", knownhosts.Normalize(c.address)))
		return nil
	case status == keyChanged:
		return fmt.Errorf("its host key has changed: %s is not the one in %s; if the node was reinstalled, remove the old key with ssh-keygen -R", fingerprint, c.where())
	case c.recordIn == "" && c.dialer.settings.HostKeyPolicy == "":
		return fmt.Errorf("its host key, %s, is not in %s, and no new key is accepted while UserKnownHostsFile is none; add the key, or name a file there", fingerprint, c.where())
	case c.strictness == acceptKnown:
		return fmt.Errorf("its host key, %s, is not in %s; %s", fingerprint, c.where(), advice.unknownHost)
	default:
		return c.record(key)
	}
}

// where names the files that exist, or else the one that would take a new key.
func (c hostKeyCheck) where() string {
	existing := slices.DeleteFunc(slices.Clone(c.files), func(file string) bool { return !exists(file) })
	return cmp.Or(strings.Join(existing, " or "), c.recordIn, "any known hosts file")
}

func (c hostKeyCheck) record(key cryptossh.PublicKey) error {
	if c.recordIn == "" || c.recordIn == os.DevNull {
		return nil
	}
	err := c.dialer.knownHosts.add(c.recordIn, c.address, key, c.hashed)
	switch {
	case errors.Is(err, errChangedDuringRun) && c.strictness != acceptChanged:
		return err
	case err != nil:
		// ssh logs in all the same, and a home directory may well be read-only.
		c.dialer.warnOnce(&c.dialer.warnedOfUnrecordedKey, fmt.Sprintf("cannot record the new host key of %s: %v", knownhosts.Normalize(c.address), err))
	}
	return nil
}
