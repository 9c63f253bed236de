// Package ssh logs in to nodes as OpenSSH's client would, and starts commands there.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/melbahja/goph"
	cryptossh "golang.org/x/crypto/ssh"

	"muster/schemas"
)

// A Dialer holds what connections share: settings, keys and jump hosts.
type Dialer struct {
	settings schemas.SSH
	config   clientConfig
	keys     *keyring
	hostKeys *hostKeys
	// jumps holds each jump host once, so that all nodes share one login to it.
	jumps map[string]*Route
}

// NewDialer reads the client config. passphrase is asked once for each
// encrypted key that is needed; it is nil where nobody can be asked.
func NewDialer(settings schemas.SSH, passphrase func(keyFile string) (string, error)) (*Dialer, error) {
	config, err := readClientConfig(string(settings.ConfigFile))
	if err != nil {
		return nil, err
	}
	return &Dialer{settings: settings, config: config, keys: newKeyring(passphrase), hostKeys: newHostKeys(), jumps: map[string]*Route{}}, nil
}

// Close ends the connections to the jump hosts and the agent.
func (d *Dialer) Close() {
	for _, jump := range d.jumps {
		if jump.shared.client != nil {
			jump.shared.client.Close()
		}
	}
	d.keys.close()
}

// A Route is all that is needed to log in to one host.
type Route struct {
	login      goph.Config
	address    string
	algorithms []string
	// keysTried describes the identities, for when all are refused.
	keysTried string
	via       *Route

	shared struct {
		sync.Once
		client *Client
		err    error
	}
}

// Dial logs in. ctx bounds that, but not the connection's life.
func (r *Route) Dial(ctx context.Context) (*Client, error) {
	dial := (&net.Dialer{}).DialContext
	if r.via != nil {
		jump := &r.via.shared
		jump.Do(func() { jump.client, jump.err = r.via.Dial(ctx) })
		if jump.err != nil {
			return nil, fmt.Errorf("jump host: %w", jump.err)
		}
		dial = jump.client.ssh.DialContext
	}
	client, err := r.dialWithRetries(ctx, dial)
	switch {
	case err == nil:
		return client, nil
	case r.via != nil:
		return nil, fmt.Errorf("%s, reached through %s: %w", r.address, r.via.address, err)
	default:
		return nil, fmt.Errorf("%s: %w", r.address, err)
	}
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// dialWithRetries tries again when sshd hangs up before the key exchange, as it
// does at random beyond MaxStartups pending logins.
func (r *Route) dialWithRetries(ctx context.Context, dial dialFunc) (*Client, error) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		conn, err := dial(ctx, "tcp", r.address)
		if ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			return nil, errors.New("no answer within timeouts.connect")
		}
		if err != nil {
			return nil, innermost(err)
		}
		client, err := r.handshake(ctx, conn)
		if !errors.Is(err, errHungUp) {
			return client, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// innermost drops the address that a network error repeats.
func innermost(err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	return err
}

var errHungUp = errors.New("it accepts connections but closes them before the login")

// handshake is not goph.NewConn, whose timeout covers only the TCP connect.
func (r *Route) handshake(ctx context.Context, conn net.Conn) (*Client, error) {
	var keyShown bool
	var keyErr error
	config := &cryptossh.ClientConfig{
		User: r.login.User, Auth: r.login.Auth, HostKeyAlgorithms: r.algorithms,
		HostKeyCallback: func(host string, remote net.Addr, key cryptossh.PublicKey) error {
			keyShown, keyErr = true, r.login.Callback(host, remote, key)
			return keyErr
		},
	}
	client, err := within(ctx, func() (*Client, error) {
		session, channels, requests, err := cryptossh.NewClientConn(conn, r.address, config)
		if err != nil {
			return nil, err
		}
		return &Client{&goph.Client{Client: cryptossh.NewClient(session, channels, requests), Config: &r.login}}, nil
	})
	if err == nil {
		return client, nil
	}
	_ = conn.Close()
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("it accepted the connection, but the login did not finish within timeouts.connect")
	case keyErr != nil:
		return nil, keyErr
	case !keyShown && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)):
		return nil, errHungUp
	case strings.Contains(err.Error(), "unable to authenticate"), strings.Contains(err.Error(), "authentication failures"):
		return nil, fmt.Errorf("login as %s was refused (tried %s); check ssh.user and ssh.key_file", r.login.User, r.keysTried)
	default:
		return nil, err
	}
}

// within stops waiting for work when ctx ends. The caller then closes what the work is blocked on.
func within[T any](ctx context.Context, work func() (*T, error)) (*T, error) {
	type result struct {
		value *T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := work()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A Client is a connection to one host.
type Client struct{ ssh *goph.Client }

// Close ends the connection and its commands' streams. It never blocks.
func (c *Client) Close() {
	// Through a jump host, closing is a write that a cut link would block.
	go c.ssh.Close()
}

// A Command runs on a host. Both its outputs must be read, or it stalls.
type Command struct {
	Stdin          io.WriteCloser
	Stdout, Stderr io.Reader
	// Wait returns how the command ended.
	Wait func() error
}

// Start hands a line to the user's login shell. ctx bounds only the start.
func (c *Client) Start(ctx context.Context, line string) (*Command, error) {
	return within(ctx, func() (*Command, error) {
		session, err := c.ssh.NewSession()
		if err != nil {
			return nil, err
		}
		stdin, inErr := session.StdinPipe()
		stdout, outErr := session.StdoutPipe()
		stderr, errErr := session.StderrPipe()
		return &Command{stdin, stdout, stderr, session.Wait}, errors.Join(inErr, outErr, errErr, session.Start(line))
	})
}
