package wire

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
)

// A Work gives types to one verb or kind of work: Q is the request, U an update
// that is streamed while the work runs, and R the result of a rank or a node.
// The runner and the node use the same value, so they cannot disagree on the types.
type Work[Q, U, R any] struct {
	Verb Verb
	Kind Kind
}

// None is the request, update or result of work that has none.
type None struct{}

// Command puts a request into an envelope.
func (w Work[Q, U, R]) Command(id ID, request Q) (Command, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return Command{}, fmt.Errorf("cannot encode the request: %w", err)
	}
	return Command{ID: id, Verb: w.Verb, Kind: w.Kind, Request: encoded}, nil
}

// Request takes the request out of a command.
func (Work[Q, U, R]) Request(command Command) (Q, error) {
	var request Q
	if err := json.Unmarshal(command.Request, &request); err != nil {
		return request, fmt.Errorf("garbled request: %w", err)
	}
	return request, nil
}

// Updates decodes the updates of a report.
func (Work[Q, U, R]) Updates(report Report) ([]U, error) {
	var updates []U
	if err := json.Unmarshal(report.Updates, &updates); err != nil {
		return nil, fmt.Errorf("garbled update: %w", err)
	}
	return updates, nil
}

// Results decodes the results of a reply.
func (Work[Q, U, R]) Results(reply Report) ([]R, error) {
	results := make([]R, len(reply.Results))
	for i, encoded := range reply.Results {
		if err := json.Unmarshal(encoded, &results[i]); err != nil {
			return nil, fmt.Errorf("garbled result: %w", err)
		}
	}
	return results, nil
}

// Updates is a JSON array of updates, which a worker passes on without decoding it.
type Updates []byte

// Append returns the updates followed by more. Neither may be an empty array, and u must not be used again.
func (u Updates) Append(more Updates) Updates {
	if len(u) == 0 {
		return append(u, more...)
	}
	u[len(u)-1] = ','
	return append(u, more[1:]...)
}

// A Handler does one verb or kind of work. It is given an E, which is the rank
// or node on which it runs, and has no other types, so that it fits into a table.
type Handler[E any] struct {
	Verb Verb
	Kind Kind
	// Do returns the encoded result. It may call send from any goroutine until it returns.
	Do func(on E, command Command, send func(Updates)) (json.RawMessage, error)
}

// Handles reports whether the command is for this handler.
func (h Handler[E]) Handles(command Command) bool {
	return h.Verb == command.Verb && h.Kind == command.Kind
}

// Handle makes a handler of a function with the work's types.
func Handle[E, Q, U, R any](work Work[Q, U, R], do func(on E, request Q, update func(U)) (R, error)) Handler[E] {
	untyped := func(on E, command Command, send func(Updates)) (json.RawMessage, error) {
		request, err := work.Request(command)
		if err != nil {
			return nil, err
		}
		var unsent atomic.Pointer[error]
		result, err := do(on, request, func(update U) {
			encoded, err := json.Marshal([]U{update})
			if err != nil {
				unsent.Store(&err)
				return
			}
			send(encoded)
		})
		if err != nil {
			return nil, err
		}
		// A result must not stand if a part of the evidence for it was lost.
		if err := unsent.Load(); err != nil {
			return nil, fmt.Errorf("cannot encode an update: %w", *err)
		}
		encoded, err := json.Marshal(result)
		if err != nil {
			return nil, fmt.Errorf("cannot encode the result: %w", err)
		}
		return encoded, nil
	}
	return Handler[E]{Verb: work.Verb, Kind: work.Kind, Do: untyped}
}

// Unknown is the error for a command that no handler takes.
func Unknown(command Command) error {
	if command.Kind != "" {
		return fmt.Errorf("unknown kind of work %q for the verb %q", command.Kind, command.Verb)
	}
	return fmt.Errorf("unknown verb %q", command.Verb)
}
