package gpu

import "muster/runner/internal/node/dl"

// A Stopwatch times laps on the GPU itself, with an event between them.
type Stopwatch struct {
	stream *Stream
	// The events are made once, and serve every later use.
	events []dl.Call
	used   int
}

// Stopwatch resets the stream's one stopwatch, and makes room for so many laps.
func (s *Stream) Stopwatch(laps int) (*Stopwatch, error) {
	w := &s.stopwatch
	w.stream = s
	w.used = 0
	for len(w.events) <= laps {
		var event uintptr
		if err := s.Check("creating an event", s.createEvent(&event, 0)); err != nil {
			return nil, err
		}
		w.events = append(w.events, s.recordEvent.With(event, s.Handle))
	}
	return w, nil
}

// Stamp notes when the work launched so far completes. It allocates nothing.
func (w *Stopwatch) Stamp() error {
	w.used++
	return w.stream.Check("recording an event", w.events[w.used-1].Run())
}

// Laps returns the microseconds between the stamps. The stream must have been waited for.
func (w *Stopwatch) Laps() ([]float64, error) {
	laps := make([]float64, w.used-1)
	for i := range laps {
		var milliseconds float32
		code := w.stream.elapsedTime(&milliseconds, w.events[i].Args[0], w.events[i+1].Args[0])
		if err := w.stream.Check("reading an event's time", code); err != nil {
			return nil, err
		}
		laps[i] = 1e3 * float64(milliseconds)
	}
	return laps, nil
}
