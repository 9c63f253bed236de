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
	siteKinds = []string{"host", "cx7", "thor2", "ainic"}
	// exampleScript is how the examples refer to a script in the source tree.
	exampleScript = regexp.MustCompile(`\.\./\.\./env_scripts/\w+\.sh`)
)

func newInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "init " + strings.Join(siteKinds, "|") + " [DIR]",
		Short:     "Write a commented config, cluster file and env script to start from",
		Args:      arguments(1, 2),
		ValidArgs: siteKinds,
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, dir := strings.ToLower(args[0]), filepath.Join(append([]string{""}, args[1:]...)...)
			if !slices.Contains(siteKinds, kind) {
				return withUsage(cmd, fmt.Errorf("%q is not a kind of site", args[0]))
			}
			written, err := writeSite(kind, dir)
			if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
				return noVerdictError{err}
			}
			if err != nil {
				return err
			}
			next := fmt.Sprintf("Edit the three, then: muster run %s --cluster %s", written[0], written[1])
			if kind == "host" {
				next = "Try it on this machine: muster run " + written[0]
			}
			fmt.Fprintln(cmd.OutOrStdout(), words.Printable("Wrote "+strings.Join(written, ", ")+".\n"+next))
			return nil
		},
	}
}

// writeSite writes the config, the cluster file and the script: all or none.
func writeSite(kind, dir string) (paths []string, err error) {
	script, example := kind+".sh", "gpu.yaml"
	if kind == "host" {
		example = "host.yaml"
	}
	files := []struct {
		name   string
		source fs.FS
		from   string
	}{{"config.yaml", examples.Files, example}, {"cluster.yaml", examples.Files, "cluster.yaml"}, {script, envscripts.Files, script}}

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
