// Package kubectl calls the user's kubectl. That brings the user's kubeconfig and login
// plugins with it, and spares muster a client library three times its own size.
//
// It is exported because config and the runner share it. It is not for other programs.
package kubectl

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxOutputBytes is about ten times a listing of 1,024 nodes.
const maxOutputBytes = 256 << 20

// A Client holds what all calls for one cluster share.
type Client struct {
	// Context and Namespace are the kubeconfig's own if they are empty.
	Context, Namespace string
	// Env is kubectl's environment, or nil for that of this process.
	Env []string
	// Timeout bounds each call of Run.
	Timeout time.Duration
}

// Command returns a kubectl that has not been started.
func (c Client) Command(ctx context.Context, args ...string) *exec.Cmd {
	var common []string
	if c.Context != "" {
		common = append(common, "--context="+c.Context)
	}
	if c.Namespace != "" {
		common = append(common, "--namespace="+c.Namespace)
	}
	cmd := exec.CommandContext(ctx, "kubectl", slices.Concat(common, args)...)
	cmd.Env = c.Env
	return cmd
}

// Run returns what kubectl prints, even if it fails. The error is in kubectl's own words.
func (c Client) Run(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	cmd := c.Command(limited, args...)
	// A login plugin may keep the pipes open after kubectl has ended.
	cmd.WaitDelay = 200 * time.Millisecond
	var stdout, stderr boundedBuffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
	err := cmd.Run()
	switch {
	case stdout.overflowed:
		err = fmt.Errorf("kubectl printed more than the limit of %d MiB", maxOutputBytes>>20)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		err = nil
	case errors.Is(err, exec.ErrNotFound):
		err = errors.New("kubectl is not in PATH; install it, or add its directory to PATH")
	case ctx.Err() != nil:
		err = ctx.Err()
	case limited.Err() != nil:
		err = fmt.Errorf("kubectl got no answer within %v", c.Timeout)
	default:
		err = errors.New(cmp.Or(Complaint(stderr.content.String()), "kubectl: "+err.Error()))
	}
	return stdout.content.Bytes(), err
}

// List returns the items of `kubectl get`.
func List[Item any](ctx context.Context, c Client, args ...string) ([]Item, error) {
	printed, err := c.Run(ctx, nil, slices.Concat([]string{"get", "--output=json"}, args)...)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []Item }
	if err := json.Unmarshal(printed, &list); err != nil {
		return nil, fmt.Errorf("kubectl did not print a list in JSON: %w", err)
	}
	return list.Items, nil
}

// aside matches the lines of kubectl's own log, and its warnings.
var aside = regexp.MustCompile(`^([IWE]\d{4} |Warning: )`)

// Complaint returns the first few lines of kubectl's standard error that say why it failed, as one line.
func Complaint(stderr string) string {
	const maxLines = 3
	var lines []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		if line != "" && !aside.MatchString(line) && !slices.Contains(lines, line) && len(lines) < maxLines {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "; ")
}

type boundedBuffer struct {
	content    bytes.Buffer
	overflowed bool
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.content.Len()+len(data) > maxOutputBytes {
		b.overflowed = true
		return 0, io.ErrShortWrite
	}
	return b.content.Write(data)
}

// A Node is the part of a Kubernetes node that muster reads.
type Node struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Status struct {
		// Capacity also counts the devices that are unhealthy or in use.
		Capacity map[string]string
	}
}

// Nodes lists the nodes that a label selector chooses, or all if it is empty.
func (c Client) Nodes(ctx context.Context, selector string) ([]Node, error) {
	return List[Node](ctx, c, "nodes", "--selector="+selector)
}
