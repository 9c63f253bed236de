package main

import "github.com/spf13/cobra"

// addCommands lists the commands in the order in which --help shows them.
func addCommands(root *cobra.Command) {
	cobra.EnableCommandSorting = false
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Prepare:", []*cobra.Command{newInitCommand(), newConvertCommand(), newValidateCommand(), newPlanCommand()}},
		{"On the nodes:", []*cobra.Command{newRunCommand(), newPreflightCommand(), newAuditCommand(), newBurnCommand(), newFabricCommand(), newDiagnoseCommand(), newABCommand(), newTransportCommand(), newPerfCommand()}},
		{"While it runs:", []*cobra.Command{newStatusCommand(), newStopCommand()}},
		{"From run.json:", []*cobra.Command{newReportCommand(), newSignCommand(), newVerifyCommand(), newJudgeCommand(), newThresholdsCommand(), newExpectCommand(), newRegisterCommand(), newCompareCommand(), newImportCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(newSchemaCommand(), newVersionCommand())
}
