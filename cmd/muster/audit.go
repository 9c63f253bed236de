package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/artifacts/report"
	"muster/config"
	"muster/schemas"
	"muster/schemas/words"
)

func newAuditCommand() *cobra.Command {
	c := newKindCommand(&cobra.Command{
		Use:   "audit [CONFIG]",
		Short: "Read each node's hardware, firmware and settings, and check them",
		Long: "Read each node's hardware, firmware and settings, and compare them with the config's\n" +
			"expectations and with the other nodes. Nothing is changed on the nodes.\nSee docs/reference/audit.md.",
		Example: "  muster audit --hosts 'gpu[01-16]'\n  muster audit acceptance.yaml --cluster cluster.yaml",
	}, schemas.KindAudit)
	c.Flags().BoolVar(&c.flags.Sudo, "sudo", false, "use sudo -n for the files that only root can read, like the key sudo of a stage")
	return c.Command
}

// audited refuses a run in which no node was audited.
func audited(archive artifacts.Archive) error {
	if len(schemas.LatestAudits(archive.Run)) == 0 {
		return fmt.Errorf("%s: run %s has audited no node; name one of `muster audit`", archive.Path, archive.Run.RunID)
	}
	return nil
}

func newRegisterCommand() *cobra.Command {
	var outputFile string
	cmd := &cobra.Command{
		Use:     "register RUN",
		Short:   "Print the serial numbers and firmware that a run has audited, as CSV",
		Example: "  muster register runs -o register.csv",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			archive, err := openNewest(cmd, args[0], audited)
			if err != nil {
				return err
			}
			return deliver(cmd, outputFile, func(w io.Writer) error { return report.WriteRegister(w, archive.Run) })
		},
	}
	cmd.Flags().StringVarP(&outputFile, "output", "o", "", "write to this `file` instead of standard output")
	return cmd
}

func newExpectCommand() *cobra.Command {
	var node, outputFile string
	cmd := &cobra.Command{
		Use:     "expect RUN",
		Short:   "Print an audit's expect block from a good node",
		Long:    "Print an expect block that describes a node of an audit, to paste into a stage\nof kind audit. The node must have passed every check, apart from the expectations.",
		Example: "  muster audit --hosts gpu01 && muster expect runs",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			archive, err := openNewest(cmd, args[0], audited)
			if err != nil {
				return err
			}
			good, err := goodNode(archive.Run, node)
			if err != nil {
				return fmt.Errorf("%s: %w", archive.Path, err)
			}
			return deliver(cmd, outputFile, func(w io.Writer) error {
				source := words.OneLine(fmt.Sprintf("# Node %s in run %s.", good.Node, archive.Run.RunID))
				_, err := fmt.Fprint(w, source, "\n", config.MarshalExpectations(schemas.ExpectationsOf(good.Audit)))
				return err
			})
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "describe the node of this `name`; by default the good one that differs least from the others")
	cmd.Flags().StringVarP(&outputFile, "output", "o", "", "write to this `file` instead of standard output")
	return cmd
}

// goodNode picks a node from the last stage of kind audit. With a name, only that node counts.
func goodNode(run *schemas.Run, name string) (schemas.NodeAudit, error) {
	if run.Altered() {
		return schemas.NodeAudit{}, fmt.Errorf("run %s is altered; audit the node again", run.RunID)
	}
	faulty := func(check schemas.Check) bool {
		return check.Status == schemas.Failed && check.Name != schemas.CheckExpect
	}
	oddities := func(unit schemas.Unit) (count int) {
		for _, check := range unit.Checks {
			if check.Name == schemas.CheckMajority {
				count += len(check.Notes)
			}
		}
		return count
	}
	for _, stage := range slices.Backward(run.Stages) {
		candidates := slices.DeleteFunc(slices.Clone(stage.Units), func(unit schemas.Unit) bool {
			return unit.Audit == nil || len(unit.Nodes) != 1 || name != "" && unit.Nodes[0] != name
		})
		if len(candidates) == 0 {
			continue
		}
		candidates = slices.DeleteFunc(candidates, func(unit schemas.Unit) bool {
			return unit.Error != "" || slices.ContainsFunc(unit.Checks, faulty)
		})
		if len(candidates) == 0 {
			return schemas.NodeAudit{}, fmt.Errorf("%s has failed its audit, and so cannot be the model for others", cmp.Or(name, "every node"))
		}
		best := slices.MinFunc(candidates, func(a, b schemas.Unit) int { return oddities(a) - oddities(b) })
		return schemas.AuditsOf([]schemas.Unit{best})[0], nil
	}
	return schemas.NodeAudit{}, fmt.Errorf("--node: the run has not audited %q", name)
}
