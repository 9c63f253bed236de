package stress

import (
	"fmt"
	"slices"

	"muster/runner/internal/node/backend/netplugin"
	"muster/schemas"
)

// mustFlush reports whether received data may be invisible until it is flushed.
func (e *endpoint) mustFlush() bool {
	return e.request.Memory == schemas.GPUMemory || e.device.ForceFlush
}

// mayRefuse reports whether an error from iflush can mean that the plugin has none. Once one has worked, it cannot.
func (e *endpoint) mayRefuse() bool { return !e.mustFlush() && e.serial == 0 }

func (t *transfer) flushes() bool { return t.mustFlush() || t.flush && t.noFlush == nil }

// flushNothing makes the batch's empty flush. The first is also the first request of its connection.
func (t *transfer) flushNothing() error {
	if t.emptyFlush == nil || !t.flushes() {
		return nil
	}
	empty := t.receives[0].spans[0]
	empty.Bytes = 0
	request, err := t.Flush(t.receiver, slices.Repeat([]netplugin.Span{empty}, *t.emptyFlush))
	if err == nil {
		err = t.awaitFlush(request)
	} else if t.mayRefuse() {
		// It is the empty flush that fails only if the plugin takes a plain one.
		_, t.noFlush = t.Flush(t.receiver, t.receives[0].spans)
	}
	if err != nil && t.noFlush == nil {
		return fmt.Errorf("in a flush with nothing to do: %w", err)
	}
	return nil
}

// flushReceived has the flushes of all receives under way together. As in the library, an empty receive gets none.
func (t *transfer) flushReceived() error {
	if !t.flushes() {
		return nil
	}
	var requests []netplugin.Request
	for index, group := range t.groups {
		spans, total := slices.Clone(t.receives[index].spans), 0
		for i, m := range group {
			spans[i].Bytes, total = m.bytes, total+m.bytes
		}
		if total == 0 {
			continue
		}
		request, err := t.Flush(t.receiver, spans)
		if err != nil && t.mayRefuse() {
			t.noFlush = err
			return nil
		}
		if err != nil {
			return err
		}
		requests = append(requests, request)
	}
	for _, request := range requests {
		if err := t.awaitFlush(request); err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint) awaitFlush(request netplugin.Request) error {
	if request == 0 {
		return nil
	}
	e.counts.FlushRequests++
	return e.await(func() string { return "a flush did not complete" }, func() (done, further bool, err error) {
		done, _, err = e.Test(request, 0)
		return done, false, err
	})
}

// afterFlush adds to a finding of wrong data that the plugin had also reported the flush complete.
func (t *transfer) afterFlush(err error) error {
	if t.flushes() {
		return fmt.Errorf("after its receive and its flush were reported complete: %w", err)
	}
	return err
}

// skipReason says why a test of flushes, though it found nothing wrong, has shown nothing.
func (e *endpoint) skipReason() string {
	switch test := e.request.Test; {
	case e.noFlush != nil:
		return fmt.Sprintf("the plugin does not flush host memory, and need not: %v", e.noFlush)
	case e.counts.FlushRequests == 0 && (test == schemas.TestFlushReuse || test == schemas.TestFlushAlternating):
		return fmt.Sprintf("the plugin's iflush gives no request for %s memory, so none can be used again", e.request.Memory)
	}
	return ""
}
