package launch

import (
	"errors"
	"os"
	"slices"
	"strings"

	"muster/schemas"
)

// Environ returns the runner's variables that a worker may inherit. The TLS key
// is sent in a request instead, and the runner's own SSH login is not the worker's.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return name == schemas.TLSKeyVariable || name == "SSH_CONNECTION"
	})
}

// WithOutput replaces the error of a failed command by what the command printed, if anything.
func WithOutput(err error, printed string) error {
	printed = strings.TrimSpace(printed)
	if err != nil && printed != "" {
		return errors.New(printed)
	}
	return err
}
