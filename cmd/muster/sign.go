package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	cryptossh "golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"muster/artifacts"
	"muster/artifacts/signature"
	"muster/cmd/muster/internal/presence"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
	"muster/ssh"
)

func newSignCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "sign RUN --key FILE",
		Short: "Sign every file of a run's directory with an SSH key",
		Long: `Write SHA256SUMS, which lists every file of the run's directory, and its signature
SHA256SUMS.sig. Write the reports first, since nothing can be added afterwards.
A second signer runs the same command, and gets SHA256SUMS.2.sig.

"muster verify --signers" checks the signatures. Without muster, use sha256sum and ssh-keygen.

Exit codes:
  0  The run is signed, whatever its verdict.
  1  The run or one of its files was changed.
  2  The input is wrong, or the run has not ended.
  3  The signature cannot be written.`,
		Example: "  muster sign runs/2026-04-03T10-15-00Z --key ~/.ssh/id_ed25519",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if keyFile == "" {
				return withUsage(cmd, errors.New("--key is required"))
			}
			return sign(cmd, args[0], keyFile)
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the `file` of a private key, or of a public key or certificate whose private key is in ssh-agent")
	return cmd
}

func sign(cmd *cobra.Command, path, keyFile string) error {
	archive, err := openNewest(cmd, path, func(artifacts.Archive) error { return nil })
	if err != nil {
		return err
	}
	dir, ok := artifacts.DirectoryOf(archive.Path)
	if !ok {
		return fmt.Errorf("%s is not the run.json of a run's directory, and a signature covers a whole directory; name one", path)
	}
	// A runner still writes its reports after run.json has its verdict.
	if presence.Look(dir).MayBeAlive() {
		return fmt.Errorf("%s: the run is still going on; wait for its end, or end it with `muster stop`", dir)
	}
	var passphrase func(string) (string, error)
	if term.IsTerminal(int(os.Stdin.Fd())) {
		passphrase = func(keyFile string) (string, error) { return askPassphrase(cmd.Context(), cmd.ErrOrStderr(), keyFile) }
	}

	var signed signature.Signed
	var run *schemas.Run
	err = ssh.WithSigner(keyFile, passphrase, func(signer cryptossh.Signer) (err error) {
		signed, err = signature.Sign(dir, signer, func() (err error) {
			run, err = openSignable(dir)
			return err
		})
		return err
	})
	if refusal, ok := errors.AsType[*signature.Refusal](err); ok {
		printRefusal(cmd, dir, refusal)
		return exitFailed
	}
	if errors.Is(err, signature.ErrNotWritten) {
		return noVerdictError{err}
	}
	if err != nil {
		return err
	}

	did := "Signed"
	if signed.Already {
		did = "Nothing was written, since this key has already signed"
	}
	sayf(cmd, "%s %s of run %s, whose verdict is %s.", did, words.Count(signed.Files, "file"), run.RunID, verdict.Conclude(run).Status)
	sayf(cmd, "%s, by key %s", filepath.Join(dir, signed.File), signed.Fingerprint())
	return nil
}

// openSignable refuses a run that is altered or has not ended.
func openSignable(dir string) (*schemas.Run, error) {
	run, problems, err := artifacts.Verify(dir)
	switch {
	case err != nil:
		return nil, err
	case len(problems) > 0:
		return nil, &signature.Refusal{Problems: []string{"run.json is altered: " + strings.Join(problems, "; ")}}
	case run.Summary.OverallStatus == schemas.RunRunning || run.Rejudged != nil && run.Rejudged.Status == schemas.RunRunning:
		return nil, fmt.Errorf("%s: the run never ended, as when its runner was killed; finish it with --resume, and sign that run", dir)
	}
	return run, nil
}

func printRefusal(cmd *cobra.Command, dir string, refusal *signature.Refusal) {
	warnf(cmd, "%s was NOT signed:", dir)
	for _, problem := range refusal.Problems {
		warnf(cmd, "  %s", problem)
	}
	if signature.Present(dir) {
		warnf(cmd, "Restore the files as they were signed. To sign other files, remove %s and its signatures first.", signature.SumsFile)
	}
}

// refuseSigned keeps a command from writing into the directory of a signed run, which would then no longer verify.
func refuseSigned(path string) error {
	if dir, signed := artifacts.SignedAncestor(path); signed {
		return fmt.Errorf("%s is in the signed directory %s, where any new or changed file breaks the signature; write it elsewhere", path, dir)
	}
	return nil
}

// refuseChangedSinceSigning keeps a resume from copying changed logs into a new run, where they could be signed afresh.
func refuseChangedSinceSigning(path string) error {
	dir, ok := artifacts.DirectoryOf(path)
	if !ok || !signature.Present(dir) {
		return nil
	}
	result, err := signature.Check(dir)
	if err == nil && len(result.Problems) > 0 {
		return fmt.Errorf("%s is not as it was signed: %s; `muster verify` says more", dir, result.Problems[0])
	}
	return err
}
