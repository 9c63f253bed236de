package ssh

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// A destination is a host as the user named it. Empty fields come from the client config.
type destination struct {
	user, host, port string
	// jumps is as for ssh -J.
	jumps string
}

// check refuses names that ssh could take for an option, or that a shell would
// act on when a ProxyCommand or a Match exec has them put in for %h and %r.
func (to destination) check() error {
	const shellSyntax = "'`\";&<>|(){}"
	if strings.HasPrefix(to.host, "-") || strings.ContainsAny(to.host, shellSyntax+`$\ `) || strings.ContainsFunc(to.host, unicode.IsControl) {
		return fmt.Errorf("%q is not a host name; correct it", to.host)
	}
	if strings.HasPrefix(to.user, "-") || strings.ContainsAny(to.user, shellSyntax) || strings.ContainsFunc(to.user, unicode.IsControl) {
		return fmt.Errorf("%q is not a user name; correct it", to.user)
	}
	return nil
}

// A Route is all that is needed to log in to one host.
type Route struct {
	dialer  *Dialer
	advice  Advice
	user    string
	address string
	keys    identities
	hostKey hostKeyCheck

	// The connection goes through a jump host, or else a command, or else directly.
	via              *jumpHost
	proxyCommand     string
	proxyPassesConn  bool
	network, localIP string
}

// Route is [Dialer.RouteContext] without a way to interrupt it.
func (d *Dialer) Route(host string, port int) (*Route, error) {
	return d.RouteContext(context.Background(), host, port)
}

// RouteContext works out the way to a node; port 0 means the usual one. It may ask for a passphrase.
// It is safe for concurrent use, but all calls should have one context, since they share some of their work.
func (d *Dialer) RouteContext(ctx context.Context, host string, port int) (*Route, error) {
	to := destination{user: d.settings.User, host: host, jumps: d.settings.Jump}
	port = cmp.Or(port, d.settings.Port)
	if port != 0 {
		to.port = strconv.Itoa(port)
	}
	return d.route(ctx, to, 0)
}

func (d *Dialer) route(ctx context.Context, to destination, depth int) (*Route, error) {
	if err := to.check(); err != nil {
		return nil, err
	}
	client, err := d.clientConfig(ctx)
	if err != nil {
		return nil, err
	}
	config, err := client.resolve(ctx, to)
	if err != nil {
		return nil, err
	}
	t := newTokens(config, to, client.home)
	r := &Route{
		dialer: d, advice: d.Advice, user: config.get("user"), address: net.JoinHostPort(config.get("hostname"), config.get("port")),
		hostKey: d.newHostKeyCheck(config, t), network: networkOf(config.get("addressfamily")), localIP: config.get("bindaddress"),
		keys: identities{
			required: string(d.settings.KeyFile), listed: t.paths(config["identityfile"]),
			listedAreDefaults: slices.Equal(config["identityfile"], client.defaults["identityfile"]),
			certificates:      t.paths(config["certificatefile"]), filesOnly: config.isOn("identitiesonly"),
			agentSocket: agentSocket(config.get("identityagent"), t),
		},
	}
	if client.program == "" {
		r.advice = r.advice.withoutClientConfig()
	}
	if to.jumps == "" {
		r.proxyCommand = t.expand(config.optional("proxycommand"))
		r.proxyPassesConn = config.isOn("proxyusefdpass")
	}
	r.via, err = d.jump(ctx, cmp.Or(to.jumps, t.expand(config.get("proxyjump"))), to.host, depth)
	if err != nil {
		return nil, err
	}
	if _, err := d.keys.choose(r.keys, r.advice); err != nil {
		return nil, err
	}
	if _, err := r.hostKey.fileDatabases(); err != nil {
		return nil, err
	}
	return r, nil
}

func networkOf(addressFamily string) string {
	switch addressFamily {
	case "inet":
		return "tcp4"
	case "inet6":
		return "tcp6"
	default:
		return "tcp"
	}
}

// A jumpHost is resolved once and logged in to once, for all the nodes behind it.
type jumpHost struct {
	resolving sync.Once
	// routes has the route that ssh would take. A second one, as the cluster's user, may follow it.
	routes     []*Route
	resolveErr error

	dialing sync.Once
	client  *Client
	dialErr error
}

// A jumpKey has the depth in it, so that hosts that lead in a circle never wait for each other.
type jumpKey struct {
	jumps string
	depth int
}

// jump returns the last of the jump hosts, or nil if there is none.
func (d *Dialer) jump(ctx context.Context, jumps, target string, depth int) (*jumpHost, error) {
	const maxHops = 8
	if jumps == "" || jumps == "none" {
		return nil, nil
	}
	last, err := lastJump(jumps)
	switch {
	case err != nil:
		return nil, err
	case depth > 0 && last.host == target:
		return nil, nil // A ProxyJump under "Host *" is not meant for the jump host itself.
	case depth == maxHops:
		return nil, fmt.Errorf("the jump hosts from %q on lead in a circle; correct ProxyJump", jumps)
	}

	key := jumpKey{jumps, depth}
	d.mutex.Lock()
	if d.jumps[key] == nil {
		d.jumps[key] = &jumpHost{}
	}
	jump := d.jumps[key]
	d.mutex.Unlock()
	jump.resolving.Do(func() { jump.routes, jump.resolveErr = d.jumpRoutes(ctx, last, depth+1) })
	if jump.resolveErr != nil {
		return nil, fmt.Errorf("jump host %s: %w", last.host, jump.resolveErr)
	}
	return jump, nil
}

// jumpRoutes lets the cluster's user serve for a jump host that has no user of its own. ssh -G does
// not tell whether the config has named the local user or nobody, so both users are tried then.
func (d *Dialer) jumpRoutes(ctx context.Context, to destination, depth int) ([]*Route, error) {
	first, err := d.route(ctx, to, depth)
	if err != nil {
		return nil, err
	}
	routes := []*Route{first}
	if to.user == "" && first.user == localUser() && d.settings.User != "" && d.settings.User != first.user {
		to.user = d.settings.User
		if second, err := d.route(ctx, to, depth); err == nil {
			routes = append(routes, second)
		}
	}
	return routes, nil
}

// lastJump takes the last [ssh://][user@]host[:port] from a list. The hosts before it are its own jump hosts.
func lastJump(jumps string) (destination, error) {
	comma := strings.LastIndex(jumps, ",")
	to := destination{jumps: jumps[:max(comma, 0)]}
	text := strings.TrimPrefix(strings.TrimSpace(jumps[comma+1:]), "ssh://")
	if at := strings.LastIndex(text, "@"); at >= 0 {
		to.user, text = text[:at], text[at+1:]
	}
	var err error
	to.host, to.port, err = net.SplitHostPort(text)
	if err != nil {
		to.host = strings.Trim(text, "[]")
	}
	if _, err := strconv.ParseUint(cmp.Or(to.port, "22"), 10, 16); err != nil || to.host == "" {
		return destination{}, fmt.Errorf("%q is not a jump host; write [user@]host[:port]", jumps)
	}
	return to, nil
}
