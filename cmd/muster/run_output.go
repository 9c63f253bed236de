package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"muster/artifacts"
	"muster/artifacts/report"
	"muster/cmd/muster/internal/presence"
	"muster/runner"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// runAndPrint carries out a run, prints its summary, and gives the exit code.
func runAndPrint(cmd *cobra.Command, options runner.Options, mode outputMode) error {
	saved, err := runAndSave(cmd, options, mode)
	if err != nil {
		return err
	}
	return saved.print(cmd, func() {
		if mode.printsText() {
			saved.printSummary(cmd, mode)
		}
	})
}

// A savedRun is a run whose files are written, and whose summary is still to be printed.
type savedRun struct {
	runner.Result
	progress *progress
	// reportErrors change no verdict, since run.json is the record.
	reportErrors []error
	// summary is set once a summary has been printed, so that the error need not repeat it.
	summary *report.SummaryOptions
}

// runAndSave carries out a run and writes its reports. Until those are written it waits for no output.
func runAndSave(cmd *cobra.Command, options runner.Options, mode outputMode) (*savedRun, error) {
	saved := &savedRun{progress: newProgress(cmd.ErrOrStderr(), mode)}
	options.Tool = tool()
	if err := saved.run(cmd.Context(), options); err != nil {
		saved.progress.close()
		return nil, noVerdictError{err}
	}
	return saved, nil
}

func (s *savedRun) run(ctx context.Context, options runner.Options) (err error) {
	release := delayExit(ctx)
	defer release()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if term.IsTerminal(int(os.Stdin.Fd())) {
		options.Passphrase = func(keyFile string) (string, error) {
			defer s.progress.pause()()
			return askPassphrase(ctx, s.progress.w, keyFile)
		}
	}
	var claim *presence.Claim
	options.Created = func(dir string) {
		var err error
		if claim, err = presence.Hold(dir, s.progress.current, stop); err != nil {
			s.progress.observe(runner.Event{Warning: fmt.Sprintf("`muster status` and `muster stop` will not find this run: %v", err)})
		}
	}
	options.Observe = s.progress.observe

	if detached := detachmentOf(ctx); detached != nil {
		detached.prepare(ctx, &options)
		if ctx.Err() != nil {
			return exitInterrupted
		}
		// The summary is still to be printed into the run's directory.
		defer func() { detached.claim = claim }()
	} else {
		defer func() { claim.Release() }()
	}
	s.Result, err = runner.Run(ctx, options)
	if err == nil {
		s.reportErrors = report.WriteConfigured(s.Run, s.Path)
	}
	return err
}

// print ends the progress, has summarize print the result, and gives the exit code.
func (s *savedRun) print(cmd *cobra.Command, summarize func()) error {
	if dropped := s.progress.close(); dropped > 0 {
		cmd.PrintErrf("muster: %d bytes of progress were not read in time; the run's logs/ has the nodes' lines\n", dropped)
	}
	summarize()
	if s.progress.mode == jsonOutput {
		s.printJSON(cmd)
	}
	s.printError(cmd.ErrOrStderr())
	for _, err := range s.reportErrors {
		cmd.PrintErrln("muster: " + words.OneLine(err.Error()))
	}
	return exitCodeOf(verdict.Conclude(s.Run).Status)
}

func (s *savedRun) printJSON(cmd *cobra.Command) {
	state := runState{Archive: artifacts.Archive{Path: s.Path, Run: s.Run}, runner: presence.Sighting{State: schemas.RunnerEnded}}
	warnOfLostSummary(cmd, s.Path, writeJSON(cmd.OutOrStdout(), state.summary()))
}

func (s *savedRun) printSummary(cmd *cobra.Command, mode outputMode) {
	options := summaryOptions(cmd, s.Result, mode)
	err := report.WriteSummary(cmd.OutOrStdout(), s.Run, *options)
	warnOfLostSummary(cmd, s.Path, err)
	if err == nil {
		s.summary = options
	}
}

func warnOfLostSummary(cmd *cobra.Command, path string, err error) {
	if err != nil && !errors.Is(err, syscall.EPIPE) {
		cmd.PrintErrln(words.OneLine("muster: cannot print the summary of " + path + ": " + err.Error()))
	}
}

// printError says why there is no verdict, which even a silent run must.
func (s *savedRun) printError(w io.Writer) {
	if s.Run.Error == "" {
		return
	}
	fmt.Fprintln(w, "muster: "+words.Printable(report.ErrorMessage(s.Run, s.summary)))
	if s.Path == "" {
		fmt.Fprintln(w, "muster: run.json could be written nowhere")
	} else if s.summary == nil {
		fmt.Fprintln(w, "muster: see "+words.OneLine(s.Path))
	}
}

func askPassphrase(ctx context.Context, prompt io.Writer, keyFile string) (string, error) {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(prompt, "Passphrase for %s: ", words.Printable(keyFile))
	defer fmt.Fprintln(prompt)
	typed := make(chan []byte, 1)
	go func() {
		passphrase, _ := term.ReadPassword(terminal) // After an error it is empty, and the key stays locked.
		typed <- passphrase
	}()
	select {
	case passphrase := <-typed:
		return string(passphrase), nil
	case <-ctx.Done():
		_ = term.Restore(terminal, state)
		return "", ctx.Err()
	}
}
