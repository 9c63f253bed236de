package rank

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/wire"
)

func TestABareRankRefusesWhatItCannotDo(t *testing.T) {
	spawn, err := lifecycle.Spawn.Command(0, lifecycle.RankSetup{Needs: lifecycle.NeedsNothing})
	if err != nil {
		t.Fatal(err)
	}
	steps := []struct {
		wire.Command
		refusal string
	}{
		{wire.Command{Verb: wire.Spawn, Request: []byte("{}")}, "cannot start a rank"},
		{spawn, ""},
		{wire.Command{Verb: "dance"}, `unknown verb "dance"`},
		{wire.Command{Verb: wire.Run, Kind: "dance"}, `unknown kind of work "dance"`},
		{wire.Command{Verb: wire.Run, Kind: bench.Work.Kind}, "needs the collective library"},
		{wire.Command{Verb: wire.Finish, Request: []byte("{}")}, ""},
	}
	var commands, reports bytes.Buffer
	for i, step := range steps {
		step.ID = wire.ID(i + 1)
		if err := wire.Write(&commands, step.Command); err != nil {
			t.Fatal(err)
		}
	}
	s := &server{rank: &workload.Rank{Tracker: &rankstate.Tracker{}}, workloads: workloads()}
	channel := struct {
		io.Reader
		io.Writer
	}{&commands, &reports}
	if err := s.serve(channel, io.Discard); err != nil {
		t.Fatal(err)
	}
	replies := wire.NewReader[wire.Report](&reports)
	for i, step := range steps {
		reply, err := replies.Read()
		if err != nil || reply.Reply != wire.ID(i+1) || (reply.Fault == nil) != (step.refusal == "") {
			t.Fatalf("%+v got %+v, %v", step, reply, err)
		}
		if reply.Fault != nil && !strings.Contains(reply.Fault.Message, step.refusal) {
			t.Errorf("got %q, want %q", reply.Fault.Message, step.refusal)
		}
	}
}
