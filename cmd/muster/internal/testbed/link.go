package testbed

import (
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"testing"
)

// A Link relays TCP until it is cut. Then, like a pulled cable, it goes silent
// without closing anything.
type Link struct {
	Port int
	// budget is how many more bytes get through.
	budget atomic.Int64
}

// NewLink relays from a port of 127.0.0.1 to another.
func NewLink(t testing.TB, to int) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	link := &Link{Port: listener.Addr().(*net.TCPAddr).Port}
	link.budget.Store(math.MaxInt64)
	t.Cleanup(func() { _ = listener.Close() })
	over := make(chan struct{})
	t.Cleanup(func() { close(over) })

	relay := func(from, to net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if link.budget.Add(-int64(n)) <= 0 {
				<-over
				return
			}
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", to))
			if err != nil {
				_ = near.Close()
				continue
			}
			go relay(near, far)
			go relay(far, near)
		}
	}()
	return link
}

// CutAfter cuts the link once that many more bytes have passed.
func (l *Link) CutAfter(bytes int64) { l.budget.Store(bytes) }
