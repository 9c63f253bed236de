package perf

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

const (
	splitVariable = "NCCL_TESTS_SPLIT"
	maskVariable  = "NCCL_TESTS_SPLIT_MASK"
)

var splitText = regexp.MustCompile(`^(and|or|mod|div|[&|%/])\s*(\w+)$`)

// settleSplit reads the variables as the tests do: the mask wins, and is hexadecimal even without 0x.
func (f *Flags) settleSplit() error {
	mask, rule := f.take(maskVariable), f.take(splitVariable)
	switch {
	case mask != "":
		bits, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(mask), "0x"), 16, 64)
		if err != nil {
			return fmt.Errorf("%s: %q is not a hexadecimal number, such as 0x7", maskVariable, mask)
		}
		f.split = schemas.Split(fmt.Sprint("and ", bits%maxRanks))
	case rule != "":
		if parts := splitText.FindStringSubmatch(strings.ToLower(rule)); parts != nil {
			if number, err := strconv.ParseUint(parts[2], 0, 31); err == nil {
				f.split = schemas.Split(fmt.Sprint(parts[1], " ", number))
			}
		}
		if f.split == "" || f.split.Groups(1, 1) == nil {
			return fmt.Errorf("%s: %q is not a split; write MOD, DIV, AND or OR with a number, such as MOD 8", splitVariable, rule)
		}
	}
	return nil
}

// splitFor gives the split its plainest name, so that its results compare with those of a config or an import.
func (f *Flags) splitFor(ranks int) schemas.Split {
	if ranks < 1 || ranks > maxRanks {
		return ""
	}
	groups := f.split.Groups(ranks, f.gpus)
	for _, name := range []schemas.Split{
		"", schemas.SplitRail, schemas.SplitNode, schemas.Split(fmt.Sprint("mod ", len(groups))), schemas.Split(fmt.Sprint("div ", ranks/max(1, len(groups)))),
	} {
		if slices.EqualFunc(name.Groups(ranks, f.gpus), groups, slices.Equal) {
			return name
		}
	}
	return f.split
}

func groupCount(run schemas.RunConfig) int {
	if run.Split == "" {
		return 1
	}
	return max(1, len(run.Split.Groups(run.NumRanks, run.RanksPerNode)))
}

// printedRows has one row for all the groups of a split. The tests take the time over all ranks, and add up the wrong elements.
func printedRows(run schemas.RunConfig, rows []schemas.Row) []schemas.Row {
	groups := groupCount(run)
	if groups == 1 {
		return rows
	}
	// A soak keeps each group's worst cycle, in an order of its own.
	type point struct {
		cycle, inPlace int
		size           schemas.Size
	}
	var order []point
	byPoint := map[point][]schemas.Row{}
	for _, row := range rows {
		p := point{row.NumCycle, row.InPlace, row.RequestedSize}
		if run.Duration > 0 {
			p.cycle = 0
		}
		if byPoint[p] == nil {
			order = append(order, p)
		}
		byPoint[p] = append(byPoint[p], row)
	}
	printed := make([]schemas.Row, len(order))
	for i, p := range order {
		printed[i] = overAllGroups(run.Average, byPoint[p])
	}
	return printed
}

func overAllGroups(average schemas.Average, rows []schemas.Row) schemas.Row {
	byTime := func(a, b schemas.Row) int { return cmp.Compare(a.Time, b.Time) }
	all := rows[0]
	switch average {
	case schemas.AverageRank0:
	case schemas.AverageMin:
		all = slices.MinFunc(rows, byTime)
	case schemas.AverageMax:
		all = slices.MaxFunc(rows, byTime)
	default:
		// The groups are of one size, so the mean of their means is that of all ranks.
		mean := 0.0
		for _, row := range rows {
			mean += row.Time / float64(len(rows))
		}
		if mean > 0 {
			all.AlgBW, all.BusBW, all.Time = all.AlgBW*all.Time/mean, all.BusBW*all.Time/mean, mean
		}
	}
	all.Wrong = nil
	for _, row := range rows {
		if row.Wrong != nil {
			all.Wrong = new(*cmp.Or(all.Wrong, new(int64(0))) + *row.Wrong)
		}
	}
	return all
}
