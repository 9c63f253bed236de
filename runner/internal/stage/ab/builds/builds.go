// Package builds finds the two commits of a pull request, and builds each in a work tree of its own.
package builds

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"muster/runner/internal/redact"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// The variables that tell the build command and the env script which build is theirs.
const (
	DirVariable    = "MUSTER_BUILD_DIR"
	CommitVariable = "MUSTER_COMMIT"
)

// Build returns the work tree in which a commit is built, reusing one that the
// same command has finished before. log gets what the command prints.
func Build(ctx context.Context, git schemas.GitConfig, commit string, log func(line string)) (tree string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(git.Timeout), fmt.Errorf("not done within %v (ab.git.timeout)", git.Timeout))
	defer cancel()
	cache, err := filepath.Abs(string(git.CacheDir))
	if err == nil {
		err = os.MkdirAll(cache, 0o777)
	}
	if err != nil {
		return "", fmt.Errorf("%w; set ab.git.cache_dir to a directory that can be written", err)
	}
	tree = filepath.Join(cache, fmt.Sprintf("%s-%.4x", commit, sha256.Sum256([]byte(git.Build))))

	// Pull requests from one merge-base are often tested at the same time.
	lock := flock.New(tree + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return "", fmt.Errorf("cannot lock %s, which another build may hold: %w", lock.Path(), errors.Join(err, context.Cause(ctx)))
	}
	defer lock.Close()

	finished := tree + ".built"
	if exists(finished) && exists(filepath.Join(tree, git.Library)) {
		log("reusing the build in " + tree)
		return tree, nil
	}
	if err := errors.Join(os.RemoveAll(finished), os.RemoveAll(tree)); err != nil {
		return "", err
	}
	// The first --force replaces a tree that git still has on record, and the second one that a killed checkout left locked.
	if _, err := Repository(git.Repository).git(ctx, "worktree", "add", "--force", "--force", "--detach", tree, commit); err != nil {
		return "", fmt.Errorf("cannot check it out: %w", err)
	}
	if err := runCommand(ctx, git.Build, tree, commit, log); err != nil {
		return "", err
	}
	if !exists(filepath.Join(tree, git.Library)) {
		return "", fmt.Errorf("the build command left no %s in %s; correct ab.git.library", git.Library, tree)
	}
	return tree, os.WriteFile(finished, []byte(git.Build+"\n"), 0o666)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func runCommand(ctx context.Context, command, tree, commit string, log func(string)) error {
	const maxQuoted = 10
	var tail []string
	var secrets redact.Redactor
	secrets.AddEnviron(environ())
	printed, output := io.Pipe()
	read := make(chan struct{})
	go func() {
		defer close(read)
		wire.EachLine(printed, func(line string) {
			line = secrets.Text(line)
			tail = append(tail[max(0, len(tail)+1-maxQuoted):], line)
			log(line)
		})
	}()
	err := contained(ctx, job{
		argv: []string{"bash", "-e", "-o", "pipefail", "-c", command}, dir: tree, stdout: output, stderr: output,
		env: append(environ(), DirVariable+"="+tree, CommitVariable+"="+commit),
	})
	_ = output.Close()
	<-read
	if err == nil {
		return nil
	}
	return fmt.Errorf("the build command failed in %s: %w. It last printed:\n%s", tree, err, strings.Join(tail, "\n"))
}
