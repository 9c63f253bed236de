package container

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"muster/schemas"
)

// remedies are tried in order on what a runtime has printed. The last of each phase matches anything.
var remedies = []struct {
	phase   phase
	printed *regexp.Regexp
	remedy  string
}{
	{connecting, regexp.MustCompile(``), "nodes need bash and coreutils"},

	{checking, regexp.MustCompile(`(?i)sudo: .*(password|terminal)`), "let the user call it through sudo without a password"},
	{checking, regexp.MustCompile(`(?i)permission denied.*socket`), "add the user to the group docker, or set container.command to [sudo, -n, docker]"},
	{checking, regexp.MustCompile(`(?i)daemon (is )?running`), "start its daemon"},
	{checking, regexp.MustCompile(`(?i)not found|no such file`), "install it on the node, or give its full path in container.command"},
	{checking, regexp.MustCompile(``), "see that it works for this user on the node, or correct container.command"},

	{fetching, regexp.MustCompile(`unrecognized option '--container`), "this Slurm has no pyxis; choose another container.runtime"},
	{fetching, noBash, needsBash},
	{fetching, regexp.MustCompile(``), "correct container.image, log in to its registry on the node, or put the image there"},

	{starting, noBash, needsBash},
	{starting, regexp.MustCompile(`(?i)device driver.*gpu|CDI devices|nvidia\.com/gpu`), "the node has NVIDIA GPUs, so install the NVIDIA Container Toolkit there"},
	{starting, regexp.MustCompile(``), "see that the image runs on the node, with container.flags and container.mounts"},
}

var noBash = regexp.MustCompile(`(?i)\b(ba)?sh\b.*(not found|no such file)|no /bin/sh`)

const needsBash = "use an image that has bash, coreutils and find"

func remedyFor(p phase, printed string) string {
	for _, row := range remedies {
		if row.phase == p && row.printed.MatchString(printed) {
			return row.remedy
		}
	}
	return ""
}

// explain words the end of a node's command before the container was ready.
func (c *shell) explain() error {
	var what string
	switch {
	case c.phase == unmountable:
		return fmt.Errorf("the node has no %s to mount; create it there, or correct container.mounts", c.missing)
	case c.phase == connecting:
		what = fmt.Sprintf("%s ended before %s was called", c.host.Name(), c.Runtime)
	case c.phase == checking:
		what = fmt.Sprintf("%s cannot be used", c.Runtime)
	case c.phase == fetching && c.Archive != "":
		return fmt.Errorf("%s cannot load the image %s from %s (%s); see that the node has this file, with this image in it",
			c.Runtime, c.Image, c.Archive, c.reason())
	case c.phase == fetching && c.Runtime.IsEngine():
		what = fmt.Sprintf("%s does not have the image %s, and cannot pull it", c.Runtime, c.Image)
	default:
		what = fmt.Sprintf("%s cannot start a container of %s", c.Runtime, c.Image)
	}
	return fmt.Errorf("%s (%s); %s", what, c.reason(), remedyFor(c.phase, c.reason()))
}

func (c *shell) reason() string { return cmp.Or(c.stderr.lastLines(), "it printed nothing") }

// A timeout bounds one phase.
type timeout struct {
	length time.Duration
	// key is where the user sets it.
	key string
}

func (c *shell) timeout() timeout {
	switch {
	case c.phase == connecting:
		return timeout{c.connect, "timeouts.connect"}
	// Where it may not mount an image, Apptainer unpacks it at each start.
	case c.phase == fetching, c.phase == starting && c.Runtime == schemas.Apptainer:
		return timeout{time.Duration(c.PullTimeout), "container.pull_timeout"}
	default:
		// A runtime may have to wake the GPUs, which is what makes a library slow to start too.
		return timeout{c.init, "timeouts.init"}
	}
}

func (c *shell) explainTimeout() error {
	var what string
	switch c.phase {
	case connecting:
		what = c.host.Name() + " began, but did not answer"
	case fetching:
		what = fmt.Sprintf("%s did not get the image %s", c.Runtime, c.Image)
	case starting:
		what = fmt.Sprintf("%s did not start a container of %s", c.Runtime, c.Image)
	default:
		what = fmt.Sprintf("%s did not answer", c.Runtime)
	}
	limit := c.timeout()
	return fmt.Errorf("%s within %v (%s); raise %s if the node is only slow", what, limit.length, c.reason(), limit.key)
}
