package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"muster/cmd/muster/internal/presence"
	"muster/config"
	"muster/runner"
	"muster/schemas/words"
	"muster/ssh"
)

const (
	// outputFile takes all that a detached run prints.
	outputFile = "output.log"
	// startedMark comes before the run's directory, in the line that tells the starting process of success.
	startedMark = "\x00started "

	// firstLookTime is how long the terminal is kept for the warnings of the first preflight.
	firstLookTime = 3 * time.Second
	// agentTime is how long it is kept for logins that may need an SSH agent, which ends with the user's own login.
	agentTime = time.Minute
)

// A detachment takes a process that --detach has started away from the one that started it.
type detachment struct {
	// claim is released only when nothing more can be printed into the run's directory.
	claim *presence.Claim
	// begun says that the output goes to the run's directory.
	begun     bool
	usesAgent bool

	mutex sync.Mutex
	// starter is the standard error of the starting process, which exits when this is closed.
	starter  *os.File
	loggedIn bool
	waited   bool
}

type detachmentKey struct{}

// detachmentOf returns nil unless this process was started by --detach.
func detachmentOf(ctx context.Context) *detachment {
	d, _ := ctx.Value(detachmentKey{}).(*detachment)
	return d
}

// prepare has the detachment follow a run.
func (d *detachment) prepare(ctx context.Context, options *runner.Options) {
	d.unlockKeys(ctx, options)
	show := options.Observe
	options.Observe = func(event runner.Event) {
		d.observe(event)
		show(event)
	}
}

// unlockKeys asks now for the passphrases that the logins will need, and has the run use these answers.
// The logins themselves may come much later, as after the builds of `muster ab`.
func (d *detachment) unlockKeys(ctx context.Context, options *runner.Options) {
	if options.Setup.Launch.Launcher != config.LauncherSSH {
		return
	}
	d.usesAgent = os.Getenv("SSH_AUTH_SOCK") != ""
	ask := options.Passphrase
	if ask == nil {
		return
	}
	answers := map[string]string{}
	options.Passphrase = func(keyFile string) (string, error) { return answers[keyFile], nil }
	dialer, err := ssh.NewDialer(options.Setup.Cluster.SSH, func(keyFile string) (answer string, err error) {
		answers[keyFile], err = ask(keyFile)
		return answers[keyFile], err
	})
	// The run meets any error again, and records it.
	if err != nil {
		return
	}
	defer dialer.Close()
	dialer.Timeout = time.Duration(options.Setup.Config.Run.Timeouts.Connect)
	dialer.UnlockKeys(ctx, options.Setup.Cluster.Nodes)
}

// begin tells the starting process of the run's directory, and sends all further output there.
func (d *detachment) begin(dir string) {
	const firstFree = 3
	if starter, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, firstFree); err == nil {
		d.starter = os.NewFile(uintptr(starter), "starter")
	}
	fmt.Println(startedMark + dir)
	d.begun = true
	_ = reopen(os.DevNull, os.O_RDONLY, os.Stdin) // Nothing reads it any more.
	if err := reopen(filepath.Join(dir, outputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, os.Stdout, os.Stderr); err != nil {
		d.tell(fmt.Sprintf("warning: what the run prints will be lost: %v", err))
		discardOutput()
	}
	time.AfterFunc(firstLookTime, func() { d.note(&d.waited) })
	time.AfterFunc(agentTime, func() {
		d.tell("The run has not logged in to the nodes yet. If it needs your SSH agent, keep that running until it has.")
		d.letGo()
	})
}

func (d *detachment) observe(event runner.Event) {
	switch {
	case event.RunFile != "":
		d.begin(filepath.Dir(event.RunFile))
	case event.Warning != "":
		d.tell("warning: " + event.Warning)
	case event.Connected:
		d.note(&d.loggedIn)
	case event.Checked:
		d.letGo()
	}
}

// note sets one of the conditions for letting the starting process go.
func (d *detachment) note(condition *bool) {
	d.mutex.Lock()
	*condition = true
	ready := d.waited && (d.loggedIn || !d.usesAgent)
	d.mutex.Unlock()
	if ready {
		d.letGo()
	}
}

// tell prints a line on the terminal, if that is still there.
func (d *detachment) tell(line string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.starter != nil {
		fmt.Fprintln(d.starter, words.OneLine(line))
	}
}

func (d *detachment) letGo() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.starter != nil {
		_ = d.starter.Close()
		d.starter = nil
	}
}

// end closes the output for good, and only then lets the run count as ended.
func (d *detachment) end() {
	if d.begun {
		discardOutput()
	}
	d.claim.Release()
	d.letGo()
}

func discardOutput() { _ = reopen(os.DevNull, os.O_WRONLY, os.Stdout, os.Stderr) }

// reopen makes standard streams refer to another file.
func reopen(path string, flags int, streams ...*os.File) error {
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, stream := range streams {
		err = errors.Join(err, unix.Dup2(int(file.Fd()), int(stream.Fd())))
	}
	return err
}
