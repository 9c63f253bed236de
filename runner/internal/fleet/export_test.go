package fleet

import "time"

// Suspend makes the fleet's clock see a suspension that has just ended. Time under synctest cannot
// be stopped for the runner alone, so the last reading is moved into the past instead.
func (f *Fleet) Suspend(length time.Duration) {
	f.clock.mutex.Lock()
	defer f.clock.mutex.Unlock()
	f.clock.read = f.clock.read.Add(-length)
}
