//go:build !amd64

package ccl

func (c *communicator) run() int32 { return c.loop.runInGo() }
