package fleet

import (
	"sync"
	"time"

	"muster/schemas"
)

// A clock counts only the time in which the runner was running. All of the fleet's deadlines
// use it, so that no node is blamed for time in which the runner could not have heard from it.
// It notices a suspension as a gap between two readings, so it must be read at every tick.
type clock struct {
	tick time.Duration

	mutex   sync.Mutex
	read    time.Time
	running time.Duration
	// pauses has the suspensions that ended within the last pauseMemory of running time.
	pauses      []pause
	pauseMemory time.Duration
}

type pause struct{ endedAt, length time.Duration }

// maxWorkerExit is how long a worker may take to end once it has given up on the runner.
const maxWorkerExit = 40 * time.Second

func newClock(timeouts schemas.Timeouts) *clock {
	shortest := min(timeouts.Connect, timeouts.Init, timeouts.Progress, timeouts.Heartbeat)
	return &clock{
		tick:        max(time.Duration(shortest)/20, 10*time.Millisecond),
		read:        time.Now(),
		pauseMemory: time.Duration(max(timeouts.Heartbeat, timeouts.Connect)) + maxWorkerExit,
	}
}

// now is the running time since the clock was made.
func (c *clock) now() time.Duration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now := time.Now()
	gap := now.Sub(c.read)
	// The monotonic clock stands still while the machine sleeps, but the wall clock does not.
	length := max(gap, now.Round(0).Sub(c.read.Round(0)))
	c.read = now
	c.running += min(gap, 2*c.tick)

	for len(c.pauses) > 0 && c.pauses[0].endedAt < c.running-c.pauseMemory {
		c.pauses = c.pauses[1:]
	}
	if length > 2*c.tick {
		c.pauses = append(c.pauses, pause{c.running, length})
	}
	return c.running
}

// longestPause is the length of the longest recent suspension that ended after a running time.
func (c *clock) longestPause(after time.Duration) time.Duration {
	c.now()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var longest time.Duration
	for _, p := range c.pauses {
		if p.endedAt > after {
			longest = max(longest, p.length)
		}
	}
	return longest
}

// A deadline is a timer in running time. When C fires, the owner must ask passed.
type deadline struct {
	*time.Timer
	clock        *clock
	timeout, due time.Duration
}

func (c *clock) deadline(timeout time.Duration) *deadline {
	return &deadline{Timer: time.NewTimer(timeout), clock: c, timeout: timeout, due: c.now() + timeout}
}

// restart allows the whole timeout again.
func (d *deadline) restart() { d.due = d.clock.now() + d.timeout }

// passed reports whether the time is up. If it is not, C will fire again.
func (d *deadline) passed() bool {
	left := d.due - d.clock.now()
	if left > 0 {
		d.Reset(left)
	}
	return left <= 0
}
