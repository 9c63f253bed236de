package builds

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"muster/runner/internal/redact"
)

// queryTimeout bounds a question to git, which only a hung file system exceeds.
const queryTimeout = time.Minute

// A Repository is a git repository on this machine.
type Repository string

// environ leaves out the variables that git sets for a hook, which would redirect every command to the hook's repository.
func environ() []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	})
}

// git returns what a command prints, or its error output as the error.
func (r Repository) git(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	err := contained(ctx, job{argv: append([]string{"git", "-C", string(r)}, args...), env: environ(), stdout: &stdout, stderr: &stderr})
	if message := strings.TrimSpace(stderr.String()); err != nil && message != "" && ctx.Err() == nil {
		// It may hold the output of a hook, or the URL of a remote with a token in it.
		var secrets redact.Redactor
		secrets.AddEnviron(environ())
		err = errors.New(secrets.Text(message))
	}
	return strings.TrimSpace(stdout.String()), err
}

func (r Repository) commit(ctx context.Context, name string) (string, error) {
	id, err := r.git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%s has no commit %q; fetch it first", r, name)
	}
	return id, err
}

// Commits are the two sides of a pull request.
type Commits struct {
	Baseline, Candidate string
	// Unpinned says why Baseline is not the commit that the candidate grew from.
	// It is then the tip of the base branch, or else empty.
	Unpinned error
	Warnings []string
}

// Resolve finds the candidate, and as its baseline the given commit or else the
// merge-base. The base's tip has other people's changes, which would read as the candidate's.
func (r Repository) Resolve(ctx context.Context, base, head, baselineSHA string) (commits Commits, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if _, err := r.git(ctx, "rev-parse", "--git-dir"); err != nil {
		return commits, fmt.Errorf("ab.git.repository %s: %w", r, err)
	}
	commits.Candidate, err = r.commit(ctx, head)
	if err != nil {
		return commits, err
	}
	if baselineSHA != "" {
		// A baseline that the user has named is never replaced by another.
		commits.Baseline, err = r.commit(ctx, baselineSHA)
		if err != nil {
			return commits, err
		}
	} else {
		commits.Baseline, commits.Unpinned = r.mergeBase(ctx, base, commits.Candidate)
	}

	if commits.Baseline == commits.Candidate {
		commits.Warnings = append(commits.Warnings, "both sides are the same commit")
	}
	if changes, _ := r.git(ctx, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"); changes != "" && head == "HEAD" {
		commits.Warnings = append(commits.Warnings, fmt.Sprintf("%s has changes that are not committed, and the candidate is built without them", r))
	}
	return commits, ctx.Err()
}

func (r Repository) mergeBase(ctx context.Context, base, head string) (string, error) {
	if base == "" {
		return "", errors.New("neither ab.git.base, --base nor --baseline-sha is given")
	}
	tip, err := r.commit(ctx, base)
	if err != nil {
		return "", err
	}
	if id, err := r.git(ctx, "merge-base", tip, head); err == nil {
		return id, nil
	}
	remedy := "give --baseline-sha"
	if shallow, _ := r.git(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
		remedy = "the clone is shallow, so run `git fetch --unshallow`"
	}
	return tip, fmt.Errorf("%s and the candidate have no commit in common; %s", base, remedy)
}
