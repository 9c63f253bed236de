package schemas

import "cmp"

// A RowKey tells the rows of one cycle and group apart. Gates and comparisons are for one key each.
type RowKey struct {
	RequestedSize Size
	// InPlace is 0 or 1.
	InPlace int
}

// Key gives the row's size and placement.
func (r Row) Key() RowKey { return RowKey{RequestedSize: r.RequestedSize, InPlace: r.InPlace} }

// Compare orders keys by size, and out of place before in place.
func (k RowKey) Compare(other RowKey) int {
	return cmp.Or(cmp.Compare(k.RequestedSize, other.RequestedSize), cmp.Compare(k.InPlace, other.InPlace))
}
