package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// statusCell shows any status other than passed and failed as undecided.
func statusCell[Status ~string](status Status) doc.Cell {
	tones := map[Status]doc.Tone{Status(schemas.Passed): doc.Good, Status(schemas.Failed): doc.Bad}
	return doc.Cell{Text: spaced(status), Tone: cmp.Or(tones[status], doc.Open)}
}

func spaced[Name ~string](name Name) string { return strings.ReplaceAll(string(name), "_", " ") }

func (c *caseView) nameCell() doc.Cell { return doc.Cell{Text: c.title(), Link: c.anchor} }

// percent gives a fraction with its sign.
func percent(fraction float64) string {
	if math.Abs(fraction) >= 10 {
		return fmt.Sprintf("%+.7g%%", math.Round(100*fraction))
	}
	return fmt.Sprintf("%+.1f%%", 100*fraction)
}

func plainPercent(fraction float64) string { return words.Significant(100*fraction, 3) + "%" }

// when gives the text only if it applies.
func when(applies bool, text string) string {
	if !applies {
		return ""
	}
	return text
}

// figure is empty for 0, which stands for "not measured".
func figure(value float64) string { return when(value != 0, words.Figure(value)) }

// optional is empty for nil.
func optional[T int | int64](number *T) string {
	return when(number != nil, fmt.Sprint(valueOf(number)))
}

// joined leaves out the empty parts.
func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}

// distinct lists each text once.
func distinct(texts []string) []string {
	return each(groupBy(texts, func(text string) string { return text }), func(b bucket[string, string]) string { return b.key })
}

// hosts is short for the one function that words a list of nodes.
func hosts(names []string) string { return words.Nodes(names) }

// checkWords gives a check's name as a customer would say it.
func checkWords(name schemas.CheckName) string {
	if known, ok := gateNames[name]; ok {
		return known
	}
	parts := strings.Split(string(name), "_")
	for i, part := range parts {
		switch part {
		case "gpu", "rdma", "tls", "nic", "ecc", "hbm":
			parts[i] = strings.ToUpper(part)
		case "gpus":
			parts[i] = "GPUs"
		case "pcie":
			parts[i] = "PCIe"
		}
	}
	return strings.Join(parts, " ")
}

// brief keeps the first lines of a text.
func brief(text string, maxLines int) string {
	const longest = 700
	lines := strings.Split(strings.TrimSpace(text), "\n")
	text = strings.Join(first(lines, maxLines), "\n")
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "…"
	}
	return text + when(len(lines) > maxLines, " (and "+words.Count(len(lines)-maxLines, "more line")+")")
}

// roughSize rounds a size to three digits.
func roughSize(size schemas.Size) string {
	value, units := float64(size), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, units[0])
	}
	return fmt.Sprintf("%.3g %s", value, units[0])
}

func libraryFile(library schemas.Library) string {
	return joined(", ", library.Version, library.Path, when(library.BuildID != "", fmt.Sprintf("build %.12s", library.BuildID)))
}

func toolName(tool schemas.Tool) string {
	return "muster " + tool.Version + when(tool.Commit != "" && tool.Commit != "unknown", fmt.Sprintf(" (%.12s)", tool.Commit))
}

// titled puts a heading before blocks, if they apply.
func titled(applies bool, heading string, blocks ...doc.Block) []doc.Block {
	if !applies {
		return nil
	}
	return append([]doc.Block{doc.Heading(heading)}, blocks...)
}

func optionalPercent(fraction *float64) string {
	return when(fraction != nil, percent(valueOf(fraction)))
}

// withTopology continues a sentence, if the topology is known.
func withTopology(t schemas.Topology) string {
	return when(t.NumRanks > 0, ", with "+words.Topology(t))
}

// unlessEmpty gives no block for a table without rows, so that its chapter is left out.
func unlessEmpty(table doc.Table) []doc.Block {
	if len(table.Rows) == 0 {
		return nil
	}
	return []doc.Block{table}
}

func factLine(fact doc.Fact) string { return joined(": ", fact.Label, fact.Text) }
