package schemas

// ShellCommand is a command line for bash. Unlike in other texts of a config, no placeholder is filled in.
type ShellCommand string

// CheckCommand is the check of a stage of kind command.
const CheckCommand CheckName = "command"

// CommandResult is how a stage's command ended on one node.
type CommandResult struct {
	// Null if the command was ended by a signal.
	ExitCode *int   `json:"exit_code" jsonschema:"nullable"`
	Signal   string `json:"signal,omitempty"`
	// Whether muster ended the command because its timeout had passed.
	TimedOut bool `json:"timed_out,omitempty"`
	// The file with all that the command printed, within the directory of the attempt that ran it. Absent if it printed nothing.
	Log string `json:"log,omitempty"`
	// The last lines of that, if the command failed.
	Tail []string `json:"tail,omitempty"`
}
