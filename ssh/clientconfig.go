package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// hostConfig holds the values of OpenSSH's client config for one host, by their keywords in lower case.
type hostConfig map[string][]string

func (c hostConfig) get(keyword string) string { return cmp.Or(c[keyword]...) }

func (c hostConfig) isOn(keyword string) bool { return c.get(keyword) == "yes" }

// optional returns "" for a keyword that is turned off.
func (c hostConfig) optional(keyword string) string {
	if value := c.get(keyword); !strings.EqualFold(value, "none") {
		return value
	}
	return ""
}

// parseHostConfig reads what ssh -G prints.
func parseHostConfig(text string) hostConfig {
	config := hostConfig{}
	for line := range strings.Lines(text) {
		keyword, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		config[keyword] = append(config[keyword], value)
	}
	return config
}

// A clientConfig has OpenSSH's client say what its config files mean for a host.
type clientConfig struct {
	// program is empty if this machine has no ssh that can do so. The defaults then apply to every host.
	program string
	// file is empty for the usual files.
	file string
	// home is what ~ stands for.
	home     string
	defaults hostConfig
	timeout  time.Duration
}

// openClientConfig finds out whether ssh can be asked. If not, it warns of the files that go unread.
func openClientConfig(ctx context.Context, file string, timeout time.Duration, warn func(string)) (*clientConfig, error) {
	c := &clientConfig{file: os.DevNull, home: accountHome(), timeout: timeout}
	var err error
	c.program, err = exec.LookPath("ssh")
	if err != nil {
		err = errors.New("this machine has no ssh program")
	} else {
		// It fails here for a user without an account, as in some containers, and before OpenSSH 6.8.
		c.defaults, err = c.ask(ctx, destination{host: "localhost"})
	}
	if ctx.Err() != nil || errors.Is(err, errNoAnswer) {
		return nil, cmp.Or(ctx.Err(), err)
	}
	if err == nil {
		c.file = cmp.Or(file, configUnderHOME())
		return c, nil
	}

	c = &clientConfig{home: os.Getenv("HOME"), defaults: builtInDefaults()}
	if unread := existingConfigs(file, c.home); len(unread) > 0 {
		warn(fmt.Sprintf("muster cannot read %s, because %v; it logs in with the cluster file's keys and the defaults, so install OpenSSH's client if that is not enough",
			strings.Join(unread, " and "), err))
	}
	return c, nil
}

// configUnderHOME returns "" unless the user's only config is one that ssh would not find.
func configUnderHOME() string {
	usual := filepath.Join(accountHome(), ".ssh", "config")
	if found := orUnderHOME(usual); found != usual {
		return found
	}
	return ""
}

func existingConfigs(file, home string) []string {
	candidates := []string{file}
	if file == "" {
		candidates = []string{filepath.Join(home, ".ssh", "config"), "/etc/ssh/ssh_config"}
	}
	var existing []string
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			existing = append(existing, path)
		}
	}
	return existing
}

func builtInDefaults() hostConfig {
	return hostConfig{
		"identityfile":         {"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"},
		"userknownhostsfile":   {"~/.ssh/known_hosts"},
		"globalknownhostsfile": {"/etc/ssh/ssh_known_hosts"},
	}
}

// resolve returns the values for a destination. The host name, the user and the port are always among them.
func (c *clientConfig) resolve(ctx context.Context, to destination) (hostConfig, error) {
	if c.program == "" {
		config := builtInDefaults()
		config["hostname"] = []string{to.host}
		config["user"] = []string{cmp.Or(to.user, localUser())}
		config["port"] = []string{cmp.Or(to.port, "22")}
		return config, nil
	}
	config, err := c.ask(ctx, to)
	if err != nil && strings.Contains(err.Error(), "jumphost loop") {
		// A ProxyJump under "Host *" is not meant for the jump host itself.
		config, err = c.ask(ctx, to, "-o", "ProxyJump=none")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the SSH config: %w", err)
	}
	return config, nil
}

var errNoAnswer = errors.New("ssh -G did not finish within timeouts.connect; look for a Match exec command or an Include that hangs")

// ask runs ssh -G, which makes no connection.
func (c *clientConfig) ask(ctx context.Context, to destination, options ...string) (hostConfig, error) {
	// muster has no use for a control path. Setting it has ssh work out %C, whose formula differs between releases.
	args := append([]string{c.program, "-G", "-T", "-o", "ControlPath=%C"}, options...)
	for _, flag := range [][2]string{{"-F", c.file}, {"-l", to.user}, {"-p", to.port}} {
		if flag[1] != "" {
			args = append(args, flag[:]...)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	text, err := output(ctx, append(args, "--", to.host))
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errNoAnswer
	}
	if err != nil {
		return nil, fmt.Errorf("ssh -G ended with %w", err)
	}
	config := parseHostConfig(text)
	if config.get("hostname") == "" || config.get("user") == "" || config.get("port") == "" {
		return nil, fmt.Errorf("%s -G printed no host name, user and port, as OpenSSH's client does", c.program)
	}
	return config, nil
}
