package stress

import (
	"errors"
	"fmt"
	"slices"

	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// A transfer is a batch on its way.
type transfer struct {
	*endpoint
	batch
	memory   *registered
	sends    []send
	receives []receive
	// The counts of those that the plugin has taken, and of those at the front that it has completed.
	sendsPosted, sendsDone, receivesPosted, receivesDone int
}

type send struct {
	netplugin.Span
	group   int
	request netplugin.Request // 0 again once it is done
}

type receive struct {
	spans   []netplugin.Span
	request netplugin.Request
	// sizes are those that the plugin has reported.
	sizes []int32
}

// exchange sends and receives a batch, and checks all of it.
func (e *endpoint) exchange(b batch) (err error) {
	t := &transfer{endpoint: e, batch: b, memory: e.persistent}
	offsets, span := b.layout()
	if b.fresh {
		t.memory, err = e.register(span)
		if err != nil {
			return err
		}
	}
	t.prepare(offsets, span)
	steps := []func() error{
		func() error { return errors.Join(t.memory.out.Upload(span), t.memory.in.Upload(span)) },
		t.flushNothing,
		func() error { return e.await(t.awaited, t.advance) },
		t.flushReceived,
		func() error { return t.memory.in.Download(span) },
		func() error { return t.verify(offsets, span) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	if b.fresh {
		return e.release(t.memory)
	}
	return nil
}

func (t *transfer) prepare(offsets []int, span int) {
	r, serial := t.memory, t.serial
	clear(r.in.Bytes[:span])
	for index, group := range t.groups {
		var sends []send
		var spans []netplugin.Span
		for _, m := range group {
			at := offsets[serial-t.serial]
			// Filled beyond its end, so that a send that reads too far leaves a trace.
			messageID{t.request.Token, t.rank, t.thread, serial}.fill(r.out.Bytes[at:][:m.bytes+guardBytes])
			sends = append(sends, send{Span: netplugin.Span{Address: r.out.Address + uintptr(at), Bytes: m.bytes, Tag: m.tag, Memory: r.outMemory}, group: index})
			spans = append(spans, netplugin.Span{Address: r.in.Address + uintptr(at), Bytes: m.bytes + m.spare, Tag: m.tag, Memory: r.inMemory})
			serial++
		}
		first := t.rotation % len(sends)
		t.sends = slices.Concat(t.sends, sends[first:], sends[:first])
		t.receives = append(t.receives, receive{spans: spans})
	}
}

// advance posts what the plugin takes, and polls as the library does: only the oldest receive, and the sends for one.
func (t *transfer) advance() (done, further bool, err error) {
	before := t.sendsPosted + t.sendsDone + t.receivesPosted + t.receivesDone
	err = t.post()
	if err == nil && (!t.allPosted || t.sendsPosted == len(t.sends) && t.receivesPosted == len(t.receives)) {
		err = t.pollSends()
		if err == nil {
			err = t.pollReceive()
		}
	}
	done = t.sendsDone == len(t.sends) && t.receivesDone == len(t.receives)
	further = t.sendsPosted+t.sendsDone+t.receivesPosted+t.receivesDone > before
	return done, further, err
}

func (t *transfer) post() (err error) {
	for ; t.receivesPosted < len(t.receives); t.receivesPosted++ {
		r := &t.receives[t.receivesPosted]
		r.request, err = t.Receive(t.receiver, r.spans)
		if err != nil {
			return fmt.Errorf("with %d receives outstanding: %w", t.receivesPosted-t.receivesDone, err)
		}
		if r.request == 0 {
			break
		}
	}
	for ; t.sendsPosted < len(t.sends); t.sendsPosted++ {
		s := &t.sends[t.sendsPosted]
		s.request, err = t.Send(t.sender, s.Span)
		if err != nil {
			return fmt.Errorf("with %d sends outstanding: %w", t.sendsPosted-t.sendsDone, err)
		}
		if s.request == 0 {
			break
		}
	}
	return nil
}

func (t *transfer) pollSends() error {
	for i := t.sendsDone; i < t.sendsPosted && t.sends[i].group == t.sends[t.sendsDone].group; i++ {
		s := &t.sends[i]
		if s.request == 0 {
			continue
		}
		done, sizes, err := t.Test(s.request, 1)
		if err != nil {
			return err
		}
		if !done {
			continue
		}
		// The library needs only a receive's size, so one test is enough to fail for a send's.
		s.request = 0
		if t.request.Test == schemas.TestReportedSizes && int(sizes[0]) != s.Bytes {
			return wrongSize("send", sizes[0], s.Bytes, s.Bytes)
		}
	}
	for t.sendsDone < t.sendsPosted && t.sends[t.sendsDone].request == 0 {
		t.sendsDone++
	}
	return nil
}

func (t *transfer) pollReceive() error {
	if t.receivesDone == t.receivesPosted {
		return nil
	}
	r := &t.receives[t.receivesDone]
	done, sizes, err := t.Test(r.request, len(r.spans))
	if done && err == nil {
		r.sizes = slices.Clone(sizes)
		t.receivesDone++
	}
	return err
}

func wrongSize(of string, reported int32, sent, posted int) error {
	what := fmt.Sprint(reported, " bytes")
	if reported == -1 {
		what = "no size"
	}
	return wrongData("the plugin's test reports %s for a %s of %d bytes, in a buffer of %d", what, of, sent, posted)
}

// awaited says what the transfer waits for.
func (t *transfer) awaited() string {
	switch {
	case t.receivesPosted < len(t.receives):
		return fmt.Sprintf("with %d receives outstanding, of the %d that it must allow, the plugin's irecv took no more", t.receivesPosted-t.receivesDone, t.MaxRequests())
	case t.sendsPosted < len(t.sends):
		return fmt.Sprintf("with %d sends outstanding, the plugin's isend took no more", t.sendsPosted-t.sendsDone)
	case t.receivesDone < len(t.receives):
		return fmt.Sprintf("a receive of %v did not complete", schemas.Size(t.groups[t.receivesDone][0].bytes))
	default:
		return fmt.Sprintf("a send of %v did not complete", schemas.Size(t.sends[t.sendsDone].Bytes))
	}
}

func (t *transfer) verify(offsets []int, span int) error {
	in := t.memory.in.Bytes
	limits := append(offsets[1:], span)
	if err := (messageID{t.request.Token, t.peer, t.thread, t.serial}).verifyGuard(in[:offsets[0]], "before"); err != nil {
		return err
	}
	for index, group := range t.groups {
		r := t.receives[index]
		for member, m := range group {
			sent, at := messageID{t.request.Token, t.peer, t.thread, t.serial}, offsets[0]
			if err := sent.verify(in[at:][:m.bytes], t.request.Threads); err != nil {
				return t.afterFlush(err)
			}
			if err := sent.verifyGuard(in[at+m.bytes+m.spare:limits[0]], "beyond"); err != nil {
				return err
			}
			if int(r.sizes[member]) != m.bytes {
				return wrongSize("receive", r.sizes[member], m.bytes, m.bytes+m.spare)
			}
			t.counts.Add(suite.Counts{Messages: 1, Bytes: int64(m.bytes)})
			t.serial++
			offsets = offsets[1:]
			limits = limits[1:]
		}
		if err := t.Consumed(t.receiver, len(group), r.request); err != nil {
			return err
		}
	}
	return nil
}
