package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/melbahja/goph"
	cryptossh "golang.org/x/crypto/ssh"

	"muster/schemas"
)

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	return path
}

func localUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return os.Getenv("USER")
}

// A destination is a host as the user named it. Empty fields come from the client config.
type destination struct {
	user, host, port string
	// jumps is as for ssh -J.
	jumps string
}

// Route works out the way to a node; port 0 means the usual one. It may ask for
// a passphrase, so it is separate from the timed Dial. It is not safe for concurrent use.
func (d *Dialer) Route(host string, port int) (*Route, error) {
	to := destination{user: d.settings.User, host: host, jumps: d.settings.Jump}
	port = cmp.Or(port, d.settings.Port)
	if port != 0 {
		to.port = strconv.Itoa(port)
	}
	return d.route(to, 0)
}

func (d *Dialer) route(to destination, depth int) (*Route, error) {
	option := func(key string) string { return d.config.get(to.host, key) }
	hostname := strings.ReplaceAll(cmp.Or(option("HostName"), to.host), "%h", to.host)
	port := cmp.Or(to.port, option("Port"), "22")
	username := cmp.Or(to.user, option("User"), d.settings.User, localUser())
	tokens := strings.NewReplacer("%%", "%", "%d", expandHome("~/"), "%h", hostname, "%n", to.host, "%p", port, "%r", username, "%u", localUser())
	files := func(paths []string) (expanded []string) {
		for _, path := range paths {
			expanded = append(expanded, expandHome(tokens.Replace(path)))
		}
		return expanded
	}

	r := &Route{address: net.JoinHostPort(hostname, port)}
	jumps := cmp.Or(to.jumps, option("ProxyJump"))
	if command := option("ProxyCommand"); jumps == "" && command != "" && command != "none" {
		return nil, errors.New("the SSH config gives a ProxyCommand, which muster does not run; use ProxyJump, or ssh.jump in the cluster file")
	}
	var err error
	r.via, err = d.jump(jumps, to.host, depth)
	if err != nil {
		return nil, err
	}

	signers, tried, err := d.keys.choose(identities{
		required: string(d.settings.KeyFile), listed: files(d.config.all(to.host, "IdentityFile")),
		certificates: files(d.config.all(to.host, "CertificateFile")), filesOnly: strings.EqualFold(option("IdentitiesOnly"), "yes"),
	})
	if err != nil {
		return nil, err
	}

	knownHosts := []string{string(d.settings.KnownHosts)}
	if d.settings.KnownHosts == "" {
		knownHosts = files(append(strings.Fields(cmp.Or(option("UserKnownHostsFile"), "~/.ssh/known_hosts")), "/etc/ssh/ssh_known_hosts"))
	}
	policy := d.settings.HostKeyPolicy
	if strictness := strings.ToLower(option("StrictHostKeyChecking")); policy == "" && (strictness == "accept-new" || strictness == "no") {
		policy = schemas.HostKeyAcceptNew
	}
	knownAs := r.address
	if alias := option("HostKeyAlias"); alias != "" {
		knownAs = net.JoinHostPort(alias, "22")
	}
	verify, algorithms, err := d.hostKeys.verifier(knownHosts, strings.ToLower(knownAs), policy)

	// One method holds all keys, because a second method of one kind is never tried.
	r.login = goph.Config{User: username, Addr: hostname, Auth: goph.Auth{cryptossh.PublicKeys(signers...)}, Callback: verify}
	r.algorithms = algorithms
	r.keysTried = tried
	return r, err
}

// jump returns the route to the last of the jump hosts, or nil if there is none.
func (d *Dialer) jump(jumps, target string, depth int) (*Route, error) {
	const maxHops = 8
	if jumps == "" || jumps == "none" {
		return nil, nil
	}
	comma := strings.LastIndex(jumps, ",")
	last, err := url.Parse("ssh://" + strings.TrimPrefix(strings.TrimSpace(jumps[comma+1:]), "ssh://"))
	switch {
	case err != nil || last.Hostname() == "":
		return nil, fmt.Errorf("%q is not a jump host; write [user@]host[:port]", jumps)
	case depth > 0 && last.Hostname() == target:
		return nil, nil // a ProxyJump under "Host *" is not meant for the jump host itself
	case depth == maxHops:
		return nil, fmt.Errorf("the jump hosts from %q on lead in a circle; correct ProxyJump", jumps)
	case d.jumps[jumps] != nil:
		return d.jumps[jumps], nil
	}
	route, err := d.route(destination{last.User.Username(), last.Hostname(), last.Port(), jumps[:max(comma, 0)]}, depth+1)
	if err != nil {
		return nil, fmt.Errorf("jump host %s: %w", last.Host, err)
	}
	d.jumps[jumps] = route
	return route, nil
}
