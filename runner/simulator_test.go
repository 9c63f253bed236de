package runner_test

import (
	"bufio"
	"crypto/ed25519"
	"fmt"
	"net"

	"golang.org/x/crypto/ssh"

	"muster/runner/internal/simulate"
)

// serveSimulatedNodes serves SSH logins, each of which meets a simulated worker.
func serveSimulatedNodes(listener net.Listener, hostKey ed25519.PrivateKey) {
	config := &ssh.ServerConfig{NoClientAuth: true}
	signer, _ := ssh.NewSignerFromKey(hostKey)
	config.AddHostKey(signer)
	for node := 0; ; node++ {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, channels, requests, err := ssh.NewServerConn(conn, config)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			for offer := range channels {
				if channel, requests, err := offer.Accept(); err == nil {
					_ = (<-requests).Reply(true, nil)
					input := bufio.NewReader(channel)
					var scriptBytes int
					_, _ = fmt.Fscanln(input, &scriptBytes)
					_, _ = input.Discard(scriptBytes)
					fmt.Fprintln(channel, "muster:start /simulated")
					simulate.Serve(node, input, channel)
				}
			}
		}()
	}
}
