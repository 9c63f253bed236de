package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/melbahja/goph"
	cryptossh "golang.org/x/crypto/ssh"
)

var (
	errHungUp  = errors.New("it accepts connections but closes them before the login")
	errRefused = errors.New("was refused")
)

// Dial logs in. ctx bounds that, but not the connection's life.
func (r *Route) Dial(ctx context.Context) (*Client, error) {
	if r.via != nil {
		if err := r.via.logIn(ctx); err != nil {
			return nil, fmt.Errorf("jump host: %w", err)
		}
	}
	client, err := r.dialUnlockingKeys(ctx)
	switch {
	case err == nil:
		return client, nil
	case r.via != nil:
		return nil, fmt.Errorf("%s, reached through %s: %w", r.address, r.via.routes[0].address, err)
	default:
		return nil, fmt.Errorf("%s: %w", r.address, err)
	}
}

func (j *jumpHost) logIn(ctx context.Context) error {
	j.dialing.Do(func() {
		for _, route := range j.routes {
			j.client, j.dialErr = route.Dial(ctx)
			if j.dialErr == nil {
				route.dialer.own(j.client.Close)
			}
			if !errors.Is(j.dialErr, errRefused) {
				return
			}
		}
	})
	return j.dialErr
}

// dialUnlockingKeys starts again if the host wants a key that is still encrypted,
// so that neither the timeout nor sshd's own runs while the user types.
func (r *Route) dialUnlockingKeys(ctx context.Context) (*Client, error) {
	for {
		keys, err := r.dialer.keys.choose(r.keys, r.advice)
		if err != nil {
			return nil, err
		}
		client, err := r.dialWithRetries(ctx, keys)
		wanted, locked := errors.AsType[lockedKey](err)
		if !locked {
			return client, err
		}
		r.dialer.keys.unlock(wanted)
	}
}

// dialWithRetries tries again when sshd hangs up before the key exchange, as it
// does at random beyond MaxStartups pending logins.
func (r *Route) dialWithRetries(ctx context.Context, keys offer) (*Client, error) {
	if r.dialer.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.dialer.Timeout)
		defer cancel()
	}
	algorithms, err := r.hostKey.algorithms(ctx)
	if err != nil {
		return nil, err
	}
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		conn, err := r.connect(ctx)
		if err != nil && ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			return nil, errors.New("no answer within timeouts.connect")
		}
		if err != nil {
			return nil, innermost(err)
		}
		client, err := r.handshake(ctx, conn, keys, algorithms)
		if proxy, ok := conn.(*proxyConn); ok && err != nil {
			err = proxy.explain(err)
		}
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

func (r *Route) connect(ctx context.Context) (net.Conn, error) {
	switch {
	case r.via != nil:
		return r.via.client.ssh.DialContext(ctx, "tcp", r.address)
	case r.proxyCommand != "" && r.proxyPassesConn:
		return receiveConn(ctx, r.proxyCommand)
	case r.proxyCommand != "":
		proxy, err := startProxy(r.proxyCommand)
		if err != nil {
			return nil, err
		}
		r.dialer.own(func() { _ = proxy.Close() })
		return proxy, nil
	}
	var dialer net.Dialer
	if r.localIP != "" {
		local, err := net.ResolveTCPAddr(r.network, net.JoinHostPort(r.localIP, "0"))
		if err != nil {
			return nil, fmt.Errorf("cannot use its BindAddress: %w", err)
		}
		dialer.LocalAddr = local
	}
	return dialer.DialContext(ctx, r.network, r.address)
}

// innermost drops the address that a network error repeats.
func innermost(err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	return err
}

// handshake is not goph.NewConn, whose timeout covers only the TCP connect. It closes conn if it fails.
func (r *Route) handshake(ctx context.Context, conn net.Conn, keys offer, algorithms []string) (*Client, error) {
	var shown []byte
	var keyErr error
	// One method holds all keys, because a second method of one kind is never tried.
	login := &goph.Config{
		User: r.user, Addr: r.address, Auth: goph.Auth{cryptossh.PublicKeys(keys.signers...)},
		Callback: func(_ string, _ net.Addr, key cryptossh.PublicKey) error {
			// A long connection renews its session keys, when ctx has ended and the files may have changed.
			if bytes.Equal(key.Marshal(), shown) {
				return nil
			}
			if shown != nil {
				return errChangedDuringRun
			}
			shown = key.Marshal()
			keyErr = r.hostKey.verify(ctx, key, r.advice)
			return keyErr
		},
	}
	config := &cryptossh.ClientConfig{User: login.User, Auth: login.Auth, HostKeyAlgorithms: algorithms, HostKeyCallback: login.Callback}
	client, err := within(ctx, func() (*Client, error) {
		session, channels, requests, err := cryptossh.NewClientConn(conn, r.address, config)
		if err != nil {
			return nil, err
		}
		proxy, _ := conn.(*proxyConn)
		return &Client{ssh: &goph.Client{Client: cryptossh.NewClient(session, channels, requests), Config: login}, proxy: proxy}, nil
	})
	if err == nil {
		return client, nil
	}
	_ = conn.Close()
	switch {
	case ctx.Err() != nil && r.proxyCommand != "":
		return nil, errors.New("the login through its ProxyCommand did not finish within timeouts.connect")
	case ctx.Err() != nil:
		return nil, errors.New("it accepted the connection, but the login did not finish within timeouts.connect")
	case keyErr != nil:
		return nil, keyErr
	case shown == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)):
		return nil, errHungUp
	case strings.Contains(err.Error(), "unable to authenticate"), strings.Contains(err.Error(), "authentication failures"):
		return nil, fmt.Errorf("login as %s %w (tried %s); %s", r.user, errRefused, strings.Join(keys.tried, ", "), r.advice.refused)
	default:
		return nil, err
	}
}
