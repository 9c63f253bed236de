package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

func newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify RUN...",
		Short: "Check that archived runs are whole and unedited",
		Long: `Check runs against their checksums and the schema. RUN is a run.json, its directory,
or a directory of runs.

The checksum shows truncation and edits. It is no signature: whoever can change
the file can also compute a new one.

Exit codes: 0 all are intact, whatever their own verdicts; 1 one is damaged or edited;
2 missing, or of another format; 3 valid, but from before there were checksums.`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			return verifyAll(cmd, args)
		},
	}
}

func verifyAll(cmd *cobra.Command, args []string) error {
	var paths []string
	for _, arg := range args {
		found, err := artifacts.Find(arg)
		if err != nil {
			return err
		}
		paths = append(paths, found...)
	}
	var codes []exitCode
	for _, path := range paths {
		if code := verify(cmd, path); code != exitPassed {
			codes = append(codes, code)
		}
	}
	w := cmd.OutOrStdout()
	if len(paths) > 1 {
		fmt.Fprintf(w, "Intact: %d of the %d runs that were found. A run that was removed whole would not show.\n",
			len(paths)-len(codes), len(paths))
	}
	if slices.ContainsFunc(paths, isDirectory) {
		fmt.Fprintln(w, "Only run.json has a checksum. The reports, logs and raw figures beside it were not checked.")
	}
	if len(codes) > 0 {
		return slices.Min(codes)
	}
	fmt.Fprintln(w, "A checksum is no signature: it does not show who wrote the file.")
	return nil
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func verify(cmd *cobra.Command, path string) exitCode {
	say := func(format string, args ...any) {
		fmt.Fprintln(cmd.OutOrStdout(), words.OneLine(fmt.Sprintf(format, args...)))
	}
	name := path
	if isDirectory(path) {
		name = "run.json in " + path
	}
	run, problems, err := artifacts.Verify(path)
	switch {
	case errors.Is(err, artifacts.ErrDamaged):
		say("%v", err)
		return exitFailed
	case err != nil:
		warnf(cmd, "%v", err)
		return exitBadInput
	case len(problems) > 0:
		say("%s is NOT intact:", name)
		for _, problem := range problems {
			say("  %s", problem)
		}
		if !run.Altered() && run.Tool.Version != version {
			say("The checksum fits. If muster %s is newer than this one, verify it with that.", run.Tool.Version)
		}
		return exitFailed
	case run.Integrity == schemas.IntegrityUnsealed:
		say("%s fits the schema, but muster %s wrote no checksum, so an edit would not show.", name, run.Tool.Version)
		return exitNoVerdict
	}
	status := verdict.Conclude(run).Status
	remark := ""
	if status == schemas.RunRunning {
		remark = " (still going, or its runner was killed)"
	}
	say("%s is intact: %s%s, %s", name, status, remark, run.Checksum)
	return exitPassed
}
