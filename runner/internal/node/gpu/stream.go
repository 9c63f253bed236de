package gpu

import (
	"time"
	"unsafe"

	"muster/runner/internal/node/dl"
)

// Progress is told what a stream is doing. A rank's tracker implements it.
type Progress interface {
	// Tick is called when the GPU has got further.
	Tick()
	// SetWaiting says whether the thread is waiting for the GPU.
	SetWaiting(bool)
}

// A Stream runs what is launched on it in order, while the CPU goes on.
type Stream struct {
	*Device
	// Handle is the stream as an argument for other libraries.
	Handle uintptr
	// PollInterval, if set, is slept between polls. Otherwise the thread only yields its CPU.
	PollInterval time.Duration

	progress Progress
	query    dl.Call
	// marks is a ring of events. Those from reached up to recorded are pending.
	marks             [64]mark
	reached, recorded int
	watches           []func() error
	stopwatch         Stopwatch
}

type mark struct{ record, query dl.Call }

// NewStream returns a stream that does not wait for the default stream.
func (d *Device) NewStream(progress Progress) (*Stream, error) {
	const nonBlocking, untimed = 1, 2
	s := &Stream{Device: d, progress: progress}
	if err := d.Check("creating a stream", d.createStream(&s.Handle, nonBlocking)); err != nil {
		return nil, err
	}
	s.query = d.queryStream.With(s.Handle)
	for i := range s.marks {
		var event uintptr
		if err := d.Check("creating an event", d.createEvent(&event, untimed)); err != nil {
			return nil, err
		}
		s.marks[i] = mark{d.recordEvent.With(event, s.Handle), d.queryEvent.With(event)}
	}
	return s, nil
}

// Upload starts a copy to the GPU. The source must lie outside Go's heap, and stay as it is until Wait returns.
func (s *Stream) Upload(to uintptr, from []byte) error {
	return s.Check("copying to the GPU", s.upload(to, unsafe.SliceData(from), uintptr(len(from)), s.Handle))
}

// Download starts a copy from the GPU. The destination must lie outside Go's heap.
func (s *Stream) Download(to []byte, from uintptr) error {
	return s.Check("copying from the GPU", s.download(unsafe.SliceData(to), from, uintptr(len(to)), s.Handle))
}

// Watch adds a function that is called while the stream is waited for. Its error ends the wait.
func (s *Stream) Watch(failed func() error) { s.watches = append(s.watches, failed) }

// Mark has progress reported when the work launched so far completes.
func (s *Stream) Mark() error {
	for s.recorded-s.reached == len(s.marks) {
		s.progress.SetWaiting(true)
		if err := s.poll(); err != nil {
			return err
		}
	}
	s.progress.SetWaiting(false)
	next := s.marks[s.recorded%len(s.marks)]
	s.recorded++
	return s.Check("recording an event", next.record.Run())
}

// Wait returns when all launched work has completed. It polls, because a
// blocking wait would never notice that a communicator has failed.
func (s *Stream) Wait() error {
	for {
		if code := s.query.Run(); code != notReady {
			s.reached = s.recorded
			return s.Check("waiting for the GPU", code)
		}
		if err := s.poll(); err != nil {
			return err
		}
	}
}

func (s *Stream) poll() error {
	if s.reached < s.recorded {
		if code := s.marks[s.reached%len(s.marks)].query.Run(); code != notReady {
			s.reached++
			s.progress.Tick()
			return s.Check("waiting for the GPU", code)
		}
	}
	// A collective library's proxy threads may need this CPU.
	pause(s.PollInterval)
	for _, failed := range s.watches {
		if err := failed(); err != nil {
			return err
		}
	}
	return nil
}
