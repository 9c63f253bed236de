package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/artifacts/signature"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

func newVerifyCommand() *cobra.Command {
	var signersFile, timeText string
	cmd := &cobra.Command{
		Use:   "verify RUN...",
		Short: "Check that archived runs are whole and unedited",
		Long: `Check runs against their checksums and the schema. RUN is a run.json, its directory,
or a directory of runs. All files of a signed run are also checked against its SHA256SUMS.

A checksum shows truncation and edits, but whoever can change a file can also compute
a new one. Only --signers shows who has signed the files.

Exit codes:
  0  All runs are intact, whatever their verdicts.
  1  A run is damaged or edited, or has no signature that --signers allows.
  2  A run is missing, or has another format.
  3  A run is valid, but comes from a release that wrote no checksum.`,
		Example: "  muster verify runs\n  muster verify runs/2026-04-03T10-15-00Z --signers allowed_signers",
		Args:    arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			v := verifier{cmd: cmd, at: time.Now()}
			if cmd.Flag("signers").Changed {
				if v.signers, err = signature.ReadSigners(signersFile); err != nil {
					return err
				}
			}
			if cmd.Flag("verify-time").Changed {
				if v.signers == nil {
					return withUsage(cmd, errors.New("--verify-time needs --signers"))
				}
				if v.at, err = signature.ParseTime(timeText); err != nil {
					return fmt.Errorf("--verify-time: %w", err)
				}
			}
			return v.verifyAll(args)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&signersFile, "signers", "", "require a signature that this OpenSSH allowed-signers `file` allows")
	flags.StringVar(&timeText, "verify-time", "", "the `time` at which keys and certificates must be valid, as YYYYMMDD[HHMM[SS]][Z] (default now)")
	return cmd
}

type verifier struct {
	cmd *cobra.Command
	// signers is nil without --signers.
	signers *signature.Signers
	at      time.Time
}

func (v verifier) verifyAll(args []string) error {
	var paths []string
	for _, arg := range args {
		found, err := artifacts.Find(arg)
		if err != nil {
			return err
		}
		paths = append(paths, found...)
	}
	var codes []exitCode
	unlistedFiles := false
	for _, path := range paths {
		own := []exitCode{verify(v.cmd, path)}
		dir, inDirectory := artifacts.DirectoryOf(path)
		switch {
		case inDirectory && signature.Present(dir):
			own = append(own, v.verifyFiles(dir))
		case v.signers != nil && own[0] != exitBadInput:
			sayf(v.cmd, "%s is NOT signed: there is no %s beside its run.json.", path, signature.SumsFile)
			own = append(own, exitFailed)
		default:
			unlistedFiles = unlistedFiles || isDirectory(path)
		}
		if own = slices.DeleteFunc(own, func(code exitCode) bool { return code == exitPassed }); len(own) > 0 {
			codes = append(codes, slices.Min(own))
		}
	}
	if len(paths) > 1 {
		sayf(v.cmd, "Intact: %d of the %d runs that were found. A run that was removed whole would not show.",
			len(paths)-len(codes), len(paths))
	}
	if unlistedFiles {
		sayf(v.cmd, "Only run.json has a checksum in a run that is not signed. The reports, logs and raw figures beside it were not checked.")
	}
	if len(codes) > 0 {
		return slices.Min(codes)
	}
	if v.signers == nil {
		sayf(v.cmd, "A checksum is no signature: it does not show who wrote the file.")
	}
	return nil
}

// verifyFiles holds a directory to its SHA256SUMS. With --signers, at least one signature must be allowed:
// each side of an acceptance can then verify it with only the other side's key.
func (v verifier) verifyFiles(dir string) exitCode {
	result, err := signature.Check(dir)
	if err != nil {
		warnf(v.cmd, "%v", err)
		return exitBadInput
	}
	if len(result.Problems) > 0 {
		sayf(v.cmd, "%s is NOT as it was signed:", dir)
		for _, problem := range result.Problems {
			sayf(v.cmd, "  %s", problem)
		}
		return exitFailed
	}
	sayf(v.cmd, "%s matches its %s, which lists %s.", dir, signature.SumsFile, words.Count(result.Files, "file"))
	if len(result.Signatures) == 0 {
		sayf(v.cmd, "  There is no signature of %s.", signature.SumsFile)
	}
	allowed := false
	for _, each := range result.Signatures {
		if v.signers == nil {
			sayf(v.cmd, "  %s: a signature by key %s is there, but was not checked; give --signers", each.File, each.Fingerprint())
			continue
		}
		principal, err := v.signers.Identify(each.Key, v.at)
		if err != nil {
			sayf(v.cmd, "  %s: the signature by key %s is not accepted: %v", each.File, each.Fingerprint(), err)
			continue
		}
		allowed = true
		sayf(v.cmd, "  %s: signed by %s with key %s", each.File, principal, each.Fingerprint())
	}
	if v.signers != nil && !allowed {
		sayf(v.cmd, "%s is NOT signed by an allowed signer.", dir)
		return exitFailed
	}
	return exitPassed
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func verify(cmd *cobra.Command, path string) exitCode {
	name := path
	if isDirectory(path) {
		name = "run.json in " + path
	}
	run, problems, err := artifacts.Verify(path)
	switch {
	case errors.Is(err, artifacts.ErrDamaged):
		sayf(cmd, "%v", err)
		return exitFailed
	case err != nil:
		warnf(cmd, "%v", err)
		return exitBadInput
	case len(problems) > 0:
		sayf(cmd, "%s is NOT intact:", name)
		for _, problem := range problems {
			sayf(cmd, "  %s", problem)
		}
		if !run.Altered() && run.Tool.Version != version {
			sayf(cmd, "The checksum fits. If muster %s is newer than this one, verify it with that.", run.Tool.Version)
		}
		return exitFailed
	case run.Integrity == schemas.IntegrityUnsealed:
		sayf(cmd, "%s fits the schema, but muster %s wrote no checksum, so an edit would not show.", name, run.Tool.Version)
		return exitNoVerdict
	}
	status := verdict.Conclude(run).Status
	remark := ""
	if status == schemas.RunRunning {
		remark = " (still going, or its runner was killed)"
	}
	sayf(cmd, "%s is intact: %s%s, %s", name, status, remark, run.Checksum)
	return exitPassed
}
