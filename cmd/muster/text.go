package main

import (
	"io"

	"muster/artifacts/report"
)

// A table collects rows for [report.WriteTable].
type table struct {
	w      io.Writer
	header []string
	rows   [][]string
}

func newTable(w io.Writer, header ...string) *table { return &table{w: w, header: header} }

func (t *table) row(cells ...string) { t.rows = append(t.rows, cells) }

// end leaves an error to execute, which learns of it from standard output.
func (t *table) end() { _ = report.WriteTable(t.w, t.header, t.rows) }
