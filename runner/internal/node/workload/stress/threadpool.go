package stress

import (
	"fmt"
	"runtime"
	"time"
)

// A threadPool is OS threads that last as long as the process, since the current GPU
// and a library's state belong to the thread.
type threadPool struct {
	inboxes []chan func()
	// watch, if set, is asked now and then whether to give up on the threads.
	watch func() error
}

func (t *threadPool) grow(threads int) {
	// The threads poll. The kernel shares CPUs among them more finely than Go would.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), threads+2))
	for len(t.inboxes) < threads {
		inbox := make(chan func(), 1)
		t.inboxes = append(t.inboxes, inbox)
		go func() {
			runtime.LockOSThread()
			for work := range inbox {
				work()
			}
		}()
	}
}

// atOnce runs work on the threads from first up to limit at the same time. It returns
// at the first error, since the others may then never finish.
func (t *threadPool) atOnce(first, limit int, work func(thread int) error) error {
	results := make(chan error, len(t.inboxes))
	for thread := first; thread < limit; thread++ {
		t.inboxes[thread] <- func() { results <- onThread(thread, work(thread)) }
	}
	checks := time.Tick(100 * time.Millisecond)
	for left := limit - first; left > 0; {
		var err error
		select {
		case err = <-results:
			left--
		case <-checks:
			if t.watch != nil {
				err = t.watch()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inTurn runs work on the threads from first up to limit, one after the other.
func (t *threadPool) inTurn(first, limit int, work func(thread int) error) error {
	for thread := first; thread < limit; thread++ {
		if err := t.atOnce(thread, thread+1, work); err != nil {
			return err
		}
	}
	return nil
}

func onThread(thread int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("thread %d: %w", thread, err)
}
