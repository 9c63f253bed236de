package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

// printCaseTables lists the cases and their gates. Where a matrix makes ids and names too long
// to read, it numbers the cases, and gives each variable a column.
func printCaseTables(w io.Writer, planned []runner.PlannedCase) {
	const widestLine = 100
	tooLong := func(c runner.PlannedCase) bool { return len(c.CaseID)+len(c.Name) > widestLine }
	if slices.ContainsFunc(planned, tooLong) {
		printNumberedCases(w, planned)
		printNumberedGates(w, planned)
		return
	}
	cases := newTable(w, "CASE", "NAME")
	gates := newTable(w, "CASE", "GATE", "SIZE", "PLACEMENT", "LIMIT")
	for _, c := range planned {
		cases.row(c.CaseID, c.Name)
		for _, gate := range c.Gates {
			gates.row(append([]string{c.CaseID}, gateCells(gate)...)...)
		}
	}
	cases.end()
	gates.end()
}

func gateCells(gate schemas.Check) []string {
	return []string{string(gate.Name), gate.RequestedSize.String(), words.Placement(*gate.InPlace), words.Limit(gate)}
}

func printNumberedCases(w io.Writer, planned []runner.PlannedCase) {
	common, varied := splitVariables(planned)
	facts := newTable(w)
	if len(common) > 0 {
		facts.row("All cases set", common.String())
	}
	facts.row("Case ids", "`muster plan --json` lists them")
	facts.end()

	header := []string{"CASE", "NAME"}
	for _, name := range varied {
		header = append(header, string(name))
	}
	cases := newTable(w, header...)
	for i, c := range planned {
		env := c.Resolved.Env
		row := []string{fmt.Sprint(i + 1), strings.TrimSuffix(c.Name, " | "+env.String())}
		for _, name := range varied {
			cell := "-"
			if _, set := env[name]; set {
				cell = env.Shown(name)
			}
			row = append(row, cell)
		}
		cases.row(row...)
	}
	cases.end()
}

// splitVariables tells the variables that all cases set alike from those that differ.
func splitVariables(planned []runner.PlannedCase) (common schemas.Env, varied []schemas.Variable) {
	common = maps.Clone(planned[0].Resolved.Env)
	all := schemas.Env{}
	for _, c := range planned {
		maps.Copy(all, c.Resolved.Env)
		maps.DeleteFunc(common, func(name schemas.Variable, value string) bool {
			own, set := c.Resolved.Env[name]
			return !set || own != value
		})
	}
	for name := range common {
		delete(all, name)
	}
	return common, slices.Sorted(maps.Keys(all))
}

// printNumberedGates lists the gates once for each run of cases that have the same.
func printNumberedGates(w io.Writer, planned []runner.PlannedCase) {
	sameGate := func(a, b schemas.Check) bool { return slices.Equal(gateCells(a), gateCells(b)) }
	gates := newTable(w, "CASES", "GATE", "SIZE", "PLACEMENT", "LIMIT")
	for first := 0; first < len(planned); {
		end := first + 1
		for end < len(planned) && slices.EqualFunc(planned[first].Gates, planned[end].Gates, sameGate) {
			end++
		}
		numbers := fmt.Sprint(first + 1)
		if end > first+1 {
			numbers += fmt.Sprint("-", end)
		}
		for _, gate := range planned[first].Gates {
			gates.row(append([]string{numbers}, gateCells(gate)...)...)
		}
		first = end
	}
	gates.end()
}

// sizesText describes a long range by its rule.
func sizesText(run schemas.RunConfig) string {
	const mostListed = 8
	sizes := slices.DeleteFunc(run.Method().RequestedSizes(), func(size schemas.Size) bool { return size == 0 })
	var texts []string
	if run.EmptyMessage {
		texts = append(texts, schemas.Size(0).String())
	}
	if len(sizes) <= mostListed || len(run.Sizes) > 0 {
		for _, size := range sizes {
			texts = append(texts, size.String())
		}
		return strings.Join(texts, ", ")
	}
	step := fmt.Sprintf("by a factor of %d", run.StepFactor)
	if run.StepBytes > 0 {
		step = fmt.Sprintf("in steps of %v", run.StepBytes)
	}
	texts = append(texts, fmt.Sprintf("%v to %v %s (%d sizes)", sizes[0], sizes[len(sizes)-1], step, len(sizes)))
	return strings.Join(texts, ", ")
}
