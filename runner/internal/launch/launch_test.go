package launch

import (
	"errors"
	"fmt"
	"testing"

	"muster/schemas"
)

func TestEveryErrorBecomesALaunchError(t *testing.T) {
	plain := errors.New("no pod")
	foreign := &Error{Phase: schemas.PhaseUpload, WrongArchitecture: true, Err: plain}
	for err, phase := range map[error]schemas.Phase{
		plain:   schemas.PhaseConnect,
		foreign: schemas.PhaseUpload,
		fmt.Errorf("in the container: %w", foreign): schemas.PhaseUpload,
	} {
		got := AsError(err)
		if got == nil {
			t.Fatalf("%v was dropped", err)
		}
		if got.Phase != phase || got.Error() != err.Error() || got.WrongArchitecture != errors.Is(err, foreign) {
			t.Errorf("%v became %+v", err, *got)
		}
	}
	if got := AsError(nil); got != nil {
		t.Errorf("no error became %v", got)
	}
}
