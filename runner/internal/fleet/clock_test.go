package fleet

import (
	"testing"
	"testing/synctest"
	"time"

	"muster/schemas"
)

func TestADeadlineLeavesOutTheTimeInWhichTheClockWasNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second := schemas.Duration(time.Second)
		c := newClock(schemas.Timeouts{Connect: second, Init: second, Progress: second, Heartbeat: second})
		d := c.deadline(time.Second)
		time.Sleep(time.Minute)
		<-d.C
		if d.passed() || c.longestPause(0) != time.Minute {
			t.Fatalf("the deadline has passed during a pause, or the pause is %v", c.longestPause(0))
		}
		for range time.Second / c.tick {
			time.Sleep(c.tick)
			c.now()
		}
		<-d.C
		if !d.passed() {
			t.Error("the deadline has not passed after a second of running")
		}
	})
}
