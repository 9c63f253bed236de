package probe

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A RunName tells the other musters on a node which run a worker belongs to.
type RunName struct {
	// Token is the same for all workers of one run, and for no other.
	Token string
	// Only runs of the same Tenant see each other.
	Tenant string `json:",omitempty"`
	// User and Host are those of the runner.
	User, Host, RunID string
}

func (n RunName) String() string { return fmt.Sprintf("run %s of %s@%s", n.RunID, n.User, n.Host) }

// maxOtherRuns bounds what is taken from a list to which any user of the node can add.
const maxOtherRuns = 8

// A Nameplate shows a run's name to all users of a node for as long as the worker lives.
//
// It is the abstract address of a Unix socket that nobody can connect to. Such an address needs no
// shared directory, cannot go stale, and is listed in /proc/net/unix even where processes are hidden.
type Nameplate struct {
	own    RunName
	socket int
}

// ShowName puts up a nameplate. If that fails, the other runs can still be seen.
func ShowName(own RunName) *Nameplate {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(socket)
		_ = unix.Bind(socket, &unix.SockaddrUnix{Name: addressOf(own, os.Getpid())})
	}
	return &Nameplate{own: own, socket: socket}
}

// Close takes the nameplate down. It does nothing to a nil one.
func (p *Nameplate) Close() {
	if p != nil && p.socket >= 0 {
		_ = unix.Close(p.socket)
	}
}

// addressPrefix and addressOf are read by other releases too, so their format must stay.
func addressPrefix(tenant string) string {
	return fmt.Sprintf("@muster/%.4x/", sha256.Sum256([]byte(tenant)))
}

// addressOf has at most 105 of the 107 bytes that an address may have.
func addressOf(n RunName, pid int) string {
	return fmt.Sprintf("%s%.8s/%x/%.20s/%.24s/%.26s", addressPrefix(n.Tenant), plain(n.Token), pid, plain(n.User), plain(n.RunID), plain(n.Host))
}

func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == '/' {
			return '_'
		}
		return r
	}, text)
}

// Others lists the other runs that have a worker on the node.
func (p *Nameplate) Others(root fs.FS) []RunName {
	prefix := " " + addressPrefix(p.own.Tenant)
	ownToken := fmt.Sprintf("%.8s", plain(p.own.Token))
	var others []RunName
	for line := range strings.Lines(readText(root, "proc/net/unix")) {
		_, address, found := strings.Cut(strings.TrimSpace(line), prefix)
		if !found {
			continue
		}
		fields := strings.Split(address, "/")
		if len(fields) == 5 && fields[0] != ownToken {
			others = append(others, RunName{Token: plain(fields[0]), User: plain(fields[2]), RunID: plain(fields[3]), Host: plain(fields[4])})
		}
	}
	slices.SortFunc(others, func(a, b RunName) int { return cmp.Or(cmp.Compare(a.RunID, b.RunID), cmp.Compare(a.Token, b.Token)) })
	others = slices.Compact(others)
	return others[:min(len(others), maxOtherRuns)]
}
