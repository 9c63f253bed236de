package launch

import (
	"context"

	"muster/schemas"
	"muster/ssh"
)

// Launcher returns the launcher of the node at the end of a route.
func (r *Remote) Launcher(route *ssh.Route) Launcher {
	return func(ctx context.Context, log func(string)) (*Link, error) {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()

		dialCtx, cancel := context.WithTimeout(ctx, r.connect)
		defer cancel()
		client, err := route.Dial(dialCtx)
		if err != nil {
			return nil, &Error{Phase: schemas.PhaseConnect, Err: err}
		}
		return r.bootstrap(ctx, login{client}, log)
	}
}

// A login is the shell of a node over SSH.
type login struct{ client *ssh.Client }

func (login) String() string { return "the login" }
func (login) encrypts() bool { return true }

func (l login) start(ctx context.Context, line string) (*command, error) {
	c, err := l.client.Start(ctx, line)
	if err != nil {
		return nil, err
	}
	return &command{c.Stdin, c.Stdout, c.Stderr, c.Wait}, nil
}

func (l login) close() { l.client.Close() }
