package runner

import (
	"context"

	"muster/config"
	"muster/schemas"
)

func diagnosisCases(setup *config.Setup) []schemas.Case { return configuredCases(setup) }

func (s *session) diagnose(context.Context) {}

func (s *session) runAndDiagnose(ctx context.Context) { s.runCases(ctx) }

func concludeDiagnosis(*schemas.Run) {}
