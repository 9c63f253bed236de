package suite

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

// Fused reports whether a test runs on a fused device.
func Fused(test schemas.TransportTest) bool { return strings.HasPrefix(string(test), "fused_") }

// threaded reports whether a test runs once for each count of threads.
func threaded(test schemas.TransportTest) bool {
	return Fused(test) || AuditsLedger(test) || slices.Contains(schemas.PartLibrary.Tests(), test)
}

// Cases lists the suite once for each set of variables among the configured cases.
func Cases(config schemas.TransportConfig, configured []schemas.Case) (cases []schemas.Case) {
	var envs []schemas.Env
	for _, c := range configured {
		if !slices.ContainsFunc(envs, func(env schemas.Env) bool { return maps.Equal(env, c.Resolved.Env) }) {
			envs = append(envs, c.Resolved.Env)
		}
	}
	for i, env := range envs {
		for _, t := range selectedCases(config) {
			c := describe(t, env)
			if len(envs) > 1 {
				c.CaseID += fmt.Sprint(".env", i+1)
			}
			cases = append(cases, c)
		}
	}
	return cases
}

func selectedCases(config schemas.TransportConfig) (list []schemas.TransportCase) {
	add := func(part schemas.TransportPart, test schemas.TransportTest, memory schemas.Memory) {
		if !isSelected(config, test) {
			return
		}
		counts := []int{1}
		if threaded(test) {
			counts = config.Threads
		}
		for _, threads := range counts {
			list = append(list, schemas.TransportCase{Part: part, Test: test, Threads: threads, Memory: memory})
		}
	}
	for _, part := range config.Parts {
		if part == schemas.PartLibrary {
			for _, test := range part.Tests() {
				add(part, test, "") // The memory is the backend's.
			}
			continue
		}
		withoutMemory := []schemas.TransportTest{schemas.TestProperties, schemas.TestConnect}
		for _, test := range withoutMemory {
			add(part, test, "")
		}
		for _, memory := range config.Plugin.Memory {
			for _, test := range part.Tests() {
				if !slices.Contains(withoutMemory, test) && !AuditsLedger(test) {
					add(part, test, memory)
				}
			}
		}
		// These come last, since they need ranks with variables of their own. The kind of memory is nothing to the ledger.
		for _, test := range ledgerTests() {
			add(part, test, schemas.HostMemory)
		}
	}
	return list
}

// isSelected leaves the tests of the ledger out unless the config names them or IB-CAST.
func isSelected(config schemas.TransportConfig, test schemas.TransportTest) bool {
	if config.Tests != nil {
		return slices.Contains(config.Tests, test)
	}
	return !AuditsLedger(test) || config.Plugin.Builtin == schemas.BuiltinIBCast
}

func describe(t schemas.TransportCase, env schemas.Env) schemas.Case {
	id, details := []string{string(t.Part)}, []string{string(t.Part)}
	if t.Memory != "" {
		id, details = append(id, string(t.Memory)), append(details, string(t.Memory)+" memory")
	}
	id = append(id, string(t.Test))
	if threaded(t.Test) {
		id, details = append(id, fmt.Sprint("t", t.Threads)), append(details, words.Count(t.Threads, "thread"))
	}
	c := schemas.Case{
		CaseID: strings.Join(id, "."), Key: "transport " + strings.Join(id, " "), Name: fmt.Sprintf("%s (%s)", t.Test, strings.Join(details, ", ")),
		// Whichever way they go, the messages are bytes from one rank to another.
		Resolved:  schemas.Resolved{Collective: schemas.CollectiveName(schemas.SendRecv), DataType: schemas.Uint8, Cycles: 1, Env: env},
		Transport: &t,
	}
	if len(env) > 0 {
		c.Key, c.Name = c.Key+" "+env.String(), c.Name+" | "+env.String()
	}
	return c
}
