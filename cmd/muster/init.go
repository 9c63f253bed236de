package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/config/examples"
	envscripts "muster/env_scripts"
	"muster/schemas/words"
)

var (
	siteKinds = []string{"host", "cx7", "thor2", "ainic", "kubernetes"}
	// plans are the whole acceptances among the examples, each in a file acceptance-NAME.yaml.
	plans = []string{"mi300x", "mi355x", "h100", "host"}
	// exampleScript is how the examples refer to a script in the source tree.
	exampleScript = regexp.MustCompile(`\.\./\.\./env_scripts/\w+\.sh`)
)

func newInitCommand() *cobra.Command {
	var plan string
	command := &cobra.Command{
		Use:       "init " + strings.Join(siteKinds, "|") + " [DIR]",
		Short:     "Write a commented config, cluster file and env script to start from",
		Args:      arguments(1, 2),
		ValidArgs: siteKinds,
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, dir := strings.ToLower(args[0]), filepath.Join(append([]string{""}, args[1:]...)...)
			if !slices.Contains(siteKinds, kind) {
				return withUsage(cmd, fmt.Errorf("%q is not a kind of site", args[0]))
			}
			example, err := exampleConfig(kind, strings.ToLower(plan))
			if err != nil {
				return withUsage(cmd, err)
			}
			written, err := writeSite(example, kind, dir)
			if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
				return noVerdictError{err}
			}
			if err != nil {
				return err
			}
			next := fmt.Sprintf("Edit these files, then run: muster run %s --cluster %s", written[0], written[1])
			if kind == "host" {
				next = "Try it on this machine: muster run " + written[0]
			}
			fmt.Fprintln(cmd.OutOrStdout(), words.Printable("Wrote "+strings.Join(written, ", ")+".\n"+next))
			return nil
		},
	}
	command.Flags().StringVar(&plan, "plan", "", "write a whole acceptance in stages for `HARDWARE`: "+strings.Join(plans, ", "))
	return command
}

// exampleConfig names the example that a site starts from. Without a plan, that is one run of collectives.
func exampleConfig(kind, plan string) (string, error) {
	switch {
	case plan == "" && kind == "host":
		return "host.yaml", nil
	case plan == "":
		return "gpu.yaml", nil
	case !slices.Contains(plans, plan):
		return "", fmt.Errorf("--plan takes one of %s; got %q", strings.Join(plans, ", "), plan)
	case kind == "host" && plan != "host":
		return "", fmt.Errorf("the plan %s is for GPUs, and the env script of host sets up no NIC for them; name your NIC in place of host", plan)
	}
	return "acceptance-" + plan + ".yaml", nil
}

// A siteFile is one of the files that init writes.
type siteFile struct {
	name   string
	source fs.FS
	from   string
}

// writeSite writes the config, the cluster file, the script and any manifests: all or none.
func writeSite(example, kind, dir string) (paths []string, err error) {
	script := kind + ".sh"
	files := []siteFile{{"config.yaml", examples.Files, example}, {"cluster.yaml", examples.Files, "cluster.yaml"}, {script, envscripts.Files, script}}
	if kind == "kubernetes" {
		files[1].from = "kubernetes/cluster.yaml"
		files = append(files, siteFile{"pod.yaml", examples.Files, "kubernetes/pod.yaml"}, siteFile{"rbac.yaml", examples.Files, "kubernetes/rbac.yaml"})
	}

	if err := os.MkdirAll(filepath.Clean(dir), 0o777); err != nil {
		return nil, err
	}
	for _, file := range files {
		path := filepath.Join(dir, file.name)
		text, err := fs.ReadFile(file.source, file.from)
		if err == nil {
			err = writeNew(path, exampleScript.ReplaceAllString(string(text), script))
		}
		if err != nil {
			for _, written := range paths {
				_ = os.Remove(written)
			}
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func writeNew(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already, and init never overwrites; name another directory", path)
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
