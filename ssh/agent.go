package ssh

import (
	"bytes"
	"net"
	"os"
	"strings"
	"time"

	cryptossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

const agentVariable = "SSH_AUTH_SOCK"

// A keyAgent is a connection to ssh-agent. A missing, stale or silent agent counts as an empty one.
type keyAgent struct {
	conn net.Conn
	keys []cryptossh.Signer
}

func openAgent(socket string) *keyAgent {
	const timeout = 5 * time.Second
	conn, err := net.DialTimeout("unix", socket, timeout)
	if err != nil {
		return &keyAgent{}
	}
	_ = conn.SetDeadline(time.Now().Add(timeout))
	keys, _ := agent.NewClient(conn).Signers()
	_ = conn.SetDeadline(time.Time{})
	return &keyAgent{conn: conn, keys: keys}
}

func (a *keyAgent) close() {
	if a.conn != nil {
		_ = a.conn.Close()
	}
}

// key returns nil if the agent does not have the key.
func (a *keyAgent) key(public cryptossh.PublicKey) cryptossh.Signer {
	for _, signer := range a.keys {
		if public != nil && bytes.Equal(signer.PublicKey().Marshal(), public.Marshal()) {
			return signer
		}
	}
	return nil
}

// agentSocket returns the socket that a value of IdentityAgent means, or "" for no agent.
func agentSocket(value string, t tokens) string {
	switch {
	case value == "none":
		return ""
	case value == "", value == agentVariable:
		return os.Getenv(agentVariable)
	case strings.HasPrefix(value, "$") && !strings.HasPrefix(value, "${"):
		return os.Getenv(value[1:])
	case exists(value):
		// Recent releases of ssh have expanded it already.
		return value
	default:
		return t.path(value)
	}
}
