package report

// valueOf gives the zero value for nil.
func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// A bucket holds the items that have one key.
type bucket[Key comparable, Item any] struct {
	key   Key
	items []Item
}

// groupBy keeps the order in which the keys first come.
func groupBy[Key comparable, Item any](items []Item, keyOf func(Item) Key) (buckets []bucket[Key, Item]) {
	index := map[Key]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := index[key]; !seen {
			index[key] = len(buckets)
			buckets = append(buckets, bucket[Key, Item]{key: key})
		}
		buckets[index[key]].items = append(buckets[index[key]].items, item)
	}
	return buckets
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func first[List ~[]T, T any](items List, limit int) List { return items[:min(len(items), limit)] }

func last[T any](items []T, limit int) []T { return items[max(0, len(items)-limit):] }

// filter returns the items to keep in a new list.
func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// trueFirst orders by a condition.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
