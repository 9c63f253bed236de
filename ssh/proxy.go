package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"sync"
	"syscall"
	"time"
)

// shellCommand runs a ProxyCommand as ssh does.
func shellCommand(line string) []string {
	return []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec " + line}
}

// A proxyConn is a connection through the standard input and output of a ProxyCommand.
type proxyConn struct {
	process       *process
	input, output *os.File
	// closing makes every caller of Close wait until the process is gone.
	closing sync.Once
}

func startProxy(line string) (*proxyConn, error) {
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	output, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close(), input.Close())
	}
	p, err := startProcess(shellCommand(line), stdin, stdout)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start its ProxyCommand: %w", err), input.Close(), output.Close())
	}
	return &proxyConn{process: p, input: input, output: output}, nil
}

func (c *proxyConn) Read(data []byte) (int, error)  { return c.output.Read(data) }
func (c *proxyConn) Write(data []byte) (int, error) { return c.input.Write(data) }

// Close gives the command a moment to pass on what it has been sent, and to end its own session.
func (c *proxyConn) Close() error {
	c.closing.Do(func() {
		_ = c.input.Close()
		_ = c.output.Close()
		c.process.awaitEnd()
		c.process.kill()
	})
	return nil
}

func (*proxyConn) LocalAddr() net.Addr  { return &net.TCPAddr{} }
func (*proxyConn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

func (c *proxyConn) SetReadDeadline(t time.Time) error  { return c.output.SetReadDeadline(t) }
func (c *proxyConn) SetWriteDeadline(t time.Time) error { return c.input.SetWriteDeadline(t) }

func (c *proxyConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// droppedLogin matches what ssh prints when it is the proxy, and its own server has too many logins pending.
var droppedLogin = regexp.MustCompile(`(kex|ssh)_exchange_identification|Connection (closed|reset) by \S+ port`)

// explain adds to the error of a failed login what the closed command has printed.
func (c *proxyConn) explain(err error) error {
	printed := c.process.stderr.String()
	failure := c.process.failure()
	switch {
	case errors.Is(err, errHungUp) && failure != nil && !droppedLogin.MatchString(printed):
		// This is not tried again, since the command would only fail in the same way.
		return fmt.Errorf("its ProxyCommand ended with %w", failure)
	case printed != "":
		return fmt.Errorf("%w; its ProxyCommand printed: %s", err, printed)
	default:
		return err
	}
}

// receiveConn runs a ProxyCommand that hands over a connected socket and ends, as ProxyUseFdpass asks.
func receiveConn(ctx context.Context, line string) (net.Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	p, err := startProcess(shellCommand(line), theirs, theirs)
	if err != nil {
		return nil, fmt.Errorf("cannot start its ProxyCommand: %w", err)
	}
	defer p.kill()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()

	const descriptorBytes = 4
	control := make([]byte, syscall.CmsgSpace(descriptorBytes))
	// Whatever goes wrong here leaves no descriptor, and the command says why.
	_, length, _, _, _ := ours.ReadMsgUnix(make([]byte, 1), control)
	messages, _ := syscall.ParseSocketControlMessage(control[:max(length, 0)])
	for _, message := range messages {
		if descriptors, _ := syscall.ParseUnixRights(&message); len(descriptors) > 0 {
			return connFromDescriptor(descriptors[0])
		}
	}
	p.awaitEnd()
	if failure := p.failure(); failure != nil {
		return nil, fmt.Errorf("its ProxyCommand ended with %w", failure)
	}
	return nil, errors.New("its ProxyCommand passed no connection; check ProxyUseFdpass")
}

func socketPair() (*net.UnixConn, *os.File, error) {
	// macOS cannot create the sockets with close-on-exec set, so no process may be forked meanwhile.
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "proxy")
	ours, err := connFromDescriptor(pair[0])
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours.(*net.UnixConn), theirs, nil
}

func connFromDescriptor(descriptor int) (net.Conn, error) {
	file := os.NewFile(uintptr(descriptor), "proxy")
	defer file.Close()
	return net.FileConn(file)
}
