package report

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindCommand] = commandSection }

func commandSection(s *stage) section {
	entry, _ := s.Config.StageNamed(s.Name)
	passed := len(filter(s.Units, func(unit schemas.Unit) bool { return unit.Status == schemas.StagePassed }))
	command := basicSection(s)
	command.shortTally = fmt.Sprintf("the command passed on %d of %s", passed, words.Count(len(s.Units), "node"))
	command.tally = fmt.Sprintf("The command passed on %d of %s.", passed, words.Count(len(s.Units), "node"))
	command.chapters = func() []doc.Section {
		facts := doc.Table{Columns: []doc.Column{{Title: "Command", Kind: doc.Name}, {Title: "Timeout", Kind: doc.Number}}}
		facts.Add(doc.Cells(string(entry.Command), entry.Timeout.String()))
		return []doc.Section{s.failureChapter(), s.chapter("command", "Command", []doc.Block{facts, s.commandTable()})}
	}
	return command
}

// commandTable lists the nodes on which the command did not pass first.
func (s *stage) commandTable() doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Node", Kind: doc.Name}, {Title: "Result"}, {Title: "Ended with"}, {Title: "Time", Kind: doc.Number}, {Title: "Log", Kind: doc.Name},
	}}
	for _, wantPassed := range []bool{false, true} {
		for _, unit := range s.Units {
			if (unit.Status == schemas.StagePassed) == wantPassed {
				table.Add(doc.Cells(strings.Join(unit.Nodes, ", "), string(unit.Status), commandEnd(unit.Command),
					doc.Elapsed(time.Duration(unit.Duration).Seconds()), s.commandLog(unit)))
			}
		}
	}
	return table
}

func commandEnd(result *schemas.CommandResult) string {
	switch {
	case result == nil:
		return ""
	case result.TimedOut:
		return "timeout"
	case result.ExitCode != nil:
		return fmt.Sprint("exit code ", *result.ExitCode)
	default:
		return result.Signal
	}
}

// commandLog is the path of a unit's log within this run's directory, which has copies of the earlier attempts' logs.
func (s *stage) commandLog(unit schemas.Unit) string {
	log := valueOf(unit.Command).Log
	if log == "" || unit.Attempt == s.run.AttemptNumber() {
		return log
	}
	return path.Join("attempts", strconv.Itoa(unit.Attempt), log)
}
