package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/artifacts/report"
	"muster/cmd/muster/internal/presence"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

const (
	// lookInterval is how often a command that waits for a runner looks at it.
	lookInterval = 100 * time.Millisecond
	// reportsTime is how long a look waits for a runner that has finished run.json, and only has its reports left.
	reportsTime = 10 * time.Second
	// quietTime is the age from which a living runner's last report is worth a remark.
	quietTime = 30 * time.Second
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status RUN",
		Short: "Show where a run stands, or how it ended",
		Long: `Show where a run stands, or how it ended. If RUN holds several runs, the newest is shown.

The exit code is that of the run. It is 3 if the run has not ended yet, or if the muster
process that ran it was killed.`,
		Example: "  muster status runs\n  muster status runs --wait --output json",
		Args:    arguments(1, 1),
	}
	mode := compact
	cmd.Flags().Var(choice[outputMode]{&mode, []string{string(silent), string(compact), string(jsonOutput)}}, "output", "what to print")
	wait := cmd.Flags().Bool("wait", false, "wait until the run has ended")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		archive, err := openNewest(cmd, args[0], func(artifacts.Archive) error { return nil })
		if err != nil {
			return err
		}
		for *wait && presence.Look(directoryOf(archive.Path)).MayBeAlive() {
			time.Sleep(lookInterval)
		}
		state, err := lookAgain(archive)
		if err != nil {
			return err
		}
		summary := state.summary()
		switch mode {
		case jsonOutput:
			err = writeJSON(cmd.OutOrStdout(), summary)
		case compact:
			state.print(cmd.OutOrStdout(), summary)
		}
		if err != nil {
			return err
		}
		return exitCodeOf(summary.Verdict)
	}
	return cmd
}

// A runState is a run's record together with what is known of its runner.
type runState struct {
	artifacts.Archive
	runner presence.Sighting
}

// directoryOf takes a run's directory or its run.json.
func directoryOf(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return path
	}
	return filepath.Dir(path)
}

func lookAtRun(path string) (runState, error) {
	archive, err := artifacts.Open(path)
	if err != nil {
		return runState{}, err
	}
	return lookAgain(archive)
}

func isUnfinished(run *schemas.Run) bool { return run.Summary.OverallStatus == schemas.RunRunning }

// lookAgain adds the runner's state to a run that has been opened. It reads an unfinished record
// again after that, since a run that has ended meanwhile would otherwise pass for a killed one.
func lookAgain(archive artifacts.Archive) (runState, error) {
	dir := directoryOf(archive.Path)
	state := runState{Archive: archive, runner: presence.Look(dir)}
	if isUnfinished(archive.Run) {
		var err error
		if state.Archive, err = artifacts.Open(archive.Path); err != nil {
			return runState{}, err
		}
	}
	if isUnfinished(state.Run) {
		if state.runner.State == schemas.RunnerEnded {
			state.runner.State = schemas.RunnerKilled
		}
		return state, nil
	}
	deadline := time.Now().Add(reportsTime)
	for state.runner.State == schemas.RunnerAlive && time.Now().Before(deadline) {
		time.Sleep(lookInterval)
		state.runner = presence.Look(dir)
	}
	if state.runner.State != schemas.RunnerAlive {
		state.runner = presence.Sighting{State: schemas.RunnerEnded}
	}
	return state, nil
}

// refuseLiving returns the record of a run whose runner is gone, which is the only kind that can be resumed.
func refuseLiving(archive artifacts.Archive) (artifacts.Archive, error) {
	state, err := lookAgain(archive)
	switch {
	case err != nil:
		return archive, err
	case state.runner.State == schemas.RunnerAlive:
		return archive, fmt.Errorf("cannot resume %s: %s; wait for it, or end it with `muster stop`", archive.Path, state.describeRunner())
	case state.runner.MayBeAlive():
		return archive, fmt.Errorf("cannot resume %s: %s; try again when it has been silent for %s",
			archive.Path, state.describeRunner(), words.Seconds(presence.Grace.Seconds()))
	}
	return state.Archive, nil
}

func (s runState) summary() schemas.RunSummary {
	summary := verdict.Summarize(s.Run)
	summary.Runner = s.runner.State
	if s.runner.Report != nil {
		summary.Progress = &s.runner.Report.Progress
	}
	if summary.Runner != schemas.RunnerEnded && !s.Run.Altered() {
		// Until its runner has ended, a run's directory is not whole, whatever run.json says.
		summary.Verdict = schemas.RunRunning
		reasons := []schemas.ReasonSummary{{Kind: string(verdict.ReasonRunning), Text: s.describeRunner()}}
		for _, reason := range summary.Reasons {
			if !isForWantOfTime(verdict.ReasonKind(reason.Kind)) {
				reasons = append(reasons, reason)
			}
		}
		summary.Reasons = reasons
	}
	if s.Path != "" {
		summary.Paths = pathsOf(s.Path)
	}
	return summary
}

// isForWantOfTime reports whether every unfinished run has reasons of this kind.
func isForWantOfTime(kind verdict.ReasonKind) bool {
	return kind == verdict.ReasonRunning || kind == verdict.ReasonUnfinished ||
		kind == verdict.ReasonStageSkipped || kind == verdict.ReasonNothingShown
}

func pathsOf(path string) schemas.RunPaths {
	dir := directoryOf(path)
	paths := schemas.RunPaths{Directory: dir, RunFile: path, Reports: report.Beside(dir)}
	if dir == path {
		paths.RunFile = filepath.Join(dir, "run.json")
	}
	if _, err := os.Stat(filepath.Join(dir, outputFile)); err == nil {
		paths.Output = filepath.Join(dir, outputFile)
	}
	return paths
}

func writeJSON(w io.Writer, summary schemas.RunSummary) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(summary)
}

func (s runState) describeRunner() string {
	who, when := "its runner", ""
	var age time.Duration
	if last := s.runner.Report; last != nil {
		who = fmt.Sprintf("its runner (process %d on %s)", last.PID, last.Machine.Host)
		when = "; it last reported at " + last.Progress.At.Format(time.RFC3339)
		age = time.Since(last.Progress.At)
	}
	switch {
	case s.runner.State == schemas.RunnerKilled:
		return who + " was killed" + when
	case s.runner.State == schemas.RunnerSilent:
		return who + " gives no sign of life, so it was killed or cannot reach this directory" + when
	case s.runner.State == schemas.RunnerEnded:
		return who + " has ended"
	case age > quietTime:
		return who + " exists, but may be suspended or unable to write" + when
	default:
		return who + " is running"
	}
}

func (s runState) print(w io.Writer, summary schemas.RunSummary) {
	const maxReasons = 10
	line := func(format string, args ...any) { fmt.Fprintln(w, words.OneLine(fmt.Sprintf(format, args...))) }
	stages := newTable(w, "STAGE", "KIND", "RESULT", "UNITS PASSED", "TIME")
	for _, stage := range summary.Stages {
		stages.row(stage.Name, string(stage.Kind), s.stageWord(stage), fmt.Sprintf("%d of %d", stage.UnitsPassed, stage.Units), stageTime(stage))
	}
	stages.end()

	// A run that has just been detached has no stage yet.
	if now := summary.Progress; now != nil && now.Stages > 0 {
		line("Stage: %s (%d of %d), %.0f%% done: %s", now.Stage, now.StageNumber, now.Stages, 100*now.Done, now.Activity)
		if now.SecondsLeft > 0 {
			line("Time left: at least %s", words.Seconds(now.SecondsLeft))
		}
		if now.BusBW > 0 {
			line("Bus bandwidth: %s GB/s", words.Figure(now.BusBW))
		}
		line("Failures so far: %d", now.Failures)
	}
	reasons := summary.Reasons
	if summary.Verdict == schemas.RunRunning {
		reasons = reasons[1:] // The last lines tell of the runner.
	}
	reasons = withoutRepeats(reasons)
	for _, reason := range reasons[:min(len(reasons), maxReasons)] {
		line("  %s%s", reasonPlace(reason), shortText(reason))
	}
	if len(reasons) > maxReasons {
		line("  and %d more", len(reasons)-maxReasons)
	}
	if bad := summary.Nodes.Bad; len(bad) > 0 {
		line("Bad nodes: %s", words.Nodes(bad))
	}

	switch summary.Runner {
	case schemas.RunnerEnded:
		line("%s: `muster %s` has ended", strings.ToUpper(string(summary.Verdict)), summary.Command)
	case schemas.RunnerAlive:
		line("RUNNING: %s", s.describeRunner())
	default:
		line("%s: %s", strings.ToUpper(string(summary.Runner)), s.describeRunner())
		line("There is no verdict. To go on from here, give this directory to `muster run --resume`.")
	}
	line("%s", summary.Paths.Directory)
}

// stageWord does not call a stage skipped that still has its turn to come, nor one running whose runner is dead.
func (s runState) stageWord(stage schemas.StageSummary) string {
	switch {
	case stage.Status == schemas.StageSkipped && isUnfinished(s.Run):
		return "not run yet"
	case stage.Status == schemas.StageRunning && s.runner.State == schemas.RunnerKilled:
		return "cut short"
	default:
		return string(stage.Status)
	}
}

func stageTime(stage schemas.StageSummary) string {
	text := words.Seconds(time.Duration(stage.ActualDuration).Seconds())
	if stage.RequiredDuration > 0 {
		text += " of " + words.Seconds(time.Duration(stage.RequiredDuration).Seconds())
	}
	return text
}
