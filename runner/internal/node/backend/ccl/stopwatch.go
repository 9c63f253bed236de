package ccl

import "muster/runner/internal/node/backend"

// A stopwatch times laps on the GPU itself, with an event between them.
type stopwatch struct {
	device *device
	// Events are made once, and serve every later loop.
	events []fastCall
	used   int
}

// Stopwatch implements [backend.Backend].
func (b *Backend) Stopwatch(laps int) (backend.Stopwatch, error) {
	s, d := &b.stopwatch, b.device
	for s.device, s.used = d, 0; len(s.events) <= laps; {
		var event uintptr
		if err := d.check("creating an event", d.createEvent(&event, 0)); err != nil {
			return nil, err
		}
		s.events = append(s.events, d.recordEvent.with(event, d.stream))
	}
	return s, nil
}

func (s *stopwatch) Stamp() error {
	s.used++
	return s.device.check("recording an event", s.events[s.used-1].run())
}

func (s *stopwatch) Laps() ([]float64, error) {
	laps := make([]float64, s.used-1)
	for i := range laps {
		var milliseconds float32
		if err := s.device.check("reading an event's time", s.device.elapsedTime(&milliseconds, s.events[i].args[0], s.events[i+1].args[0])); err != nil {
			return nil, err
		}
		laps[i] = 1e3 * float64(milliseconds)
	}
	return laps, nil
}
