package runner

import (
	"context"

	"muster/config"
	"muster/schemas"
)

func transportCases(setup *config.Setup) []schemas.Case { return configuredCases(setup) }

func (s *session) runTransport(context.Context) {}

func concludeTransport(*schemas.Run) {}
