// Package ssh logs in to nodes as OpenSSH's client would, and starts commands there.
// OpenSSH resolves its own config, through ssh -G, but the connections are made here.
package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/melbahja/goph"
	cryptossh "golang.org/x/crypto/ssh"

	"muster/schemas"
)

// A Dialer holds what connections share: settings, keys and jump hosts.
// Its exported fields may be set until it is first used.
type Dialer struct {
	// Timeout bounds each run of ssh -G and each login, but not the wait for a passphrase.
	// Without it, only its context bounds a login.
	Timeout time.Duration
	Advice  Advice
	// Warn is told of what the user should know, though it does not stop a login. It may be nil.
	Warn func(text string)

	settings   schemas.SSH
	keys       *keyring
	knownHosts *knownHostsFiles

	opening   sync.Once
	config    *clientConfig
	configErr error

	warnedOfNoProgram, warnedOfChangedKey, warnedOfUnrecordedKey sync.Once

	mutex sync.Mutex
	jumps map[jumpKey]*jumpHost
	// owned holds the logins to jump hosts and the proxy commands, which end with the dialer at the latest.
	owned []func()
}

// NewDialer returns a dialer for a cluster's settings. passphrase is asked once for each
// encrypted key that is needed, and for one key at a time; it is nil where nobody can be asked.
func NewDialer(settings schemas.SSH, passphrase func(keyFile string) (string, error)) (*Dialer, error) {
	if file := string(settings.ConfigFile); file != "" {
		if err := checkFile(file, maxConfigBytes); err != nil {
			return nil, fmt.Errorf("cannot use %s: %w; correct it, or set ssh.config_file to another file or /dev/null", file, err)
		}
	}
	return &Dialer{
		Advice: AdviceForClusterFile, settings: settings,
		keys: newKeyring(passphrase), knownHosts: newKnownHostsFiles(), jumps: map[jumpKey]*jumpHost{},
	}, nil
}

func (d *Dialer) clientConfig(ctx context.Context) (*clientConfig, error) {
	const defaultTimeout = 20 * time.Second
	d.opening.Do(func() {
		warn := func(text string) { d.warnOnce(&d.warnedOfNoProgram, text) }
		d.config, d.configErr = openClientConfig(ctx, string(d.settings.ConfigFile), cmp.Or(d.Timeout, defaultTimeout), warn)
	})
	return d.config, d.configErr
}

// warnOnce keeps what a thousand nodes have in common from filling the terminal.
func (d *Dialer) warnOnce(kind *sync.Once, text string) {
	if d.Warn != nil {
		kind.Do(func() { d.Warn(text) })
	}
}

// UnlockKeys asks now for the passphrases that logins to the nodes are likely to need. It reports
// no error, since the logins will meet it again.
func (d *Dialer) UnlockKeys(ctx context.Context, nodes []schemas.Node) {
	const atOnce = 128
	slots := make(chan struct{}, atOnce)
	var routes sync.WaitGroup
	for _, node := range nodes {
		slots <- struct{}{}
		routes.Go(func() {
			_, _ = d.RouteContext(ctx, node.Host, node.Port)
			<-slots
		})
	}
	routes.Wait()
}

func (d *Dialer) own(end func()) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.owned = append(d.owned, end)
}

// Close ends the connections to the jump hosts and the agents, and waits for the proxy commands to end.
func (d *Dialer) Close() {
	d.mutex.Lock()
	owned := d.owned
	d.owned = nil
	d.mutex.Unlock()
	var ends sync.WaitGroup
	for _, end := range owned {
		ends.Go(end)
	}
	ends.Wait()
	d.keys.close()
}

// A Client is a connection to one host.
type Client struct {
	ssh *goph.Client
	// proxy is nil unless the connection goes through a ProxyCommand.
	proxy *proxyConn
}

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
		wait := func() error { return c.explain(session.Wait()) }
		return &Command{stdin, stdout, stderr, wait}, errors.Join(inErr, outErr, errErr, session.Start(line))
	})
}

// explain adds the last words of a ProxyCommand that has failed under a command.
func (c *Client) explain(err error) error {
	if _, lost := errors.AsType[*cryptossh.ExitMissingError](err); !lost || c.proxy == nil {
		return err
	}
	c.proxy.process.awaitEnd()
	if failure := c.proxy.process.failure(); failure != nil {
		return fmt.Errorf("%w; its ProxyCommand ended with %w", err, failure)
	}
	return err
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
