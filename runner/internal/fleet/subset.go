package fleet

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
)

// Subset returns a view of some of the run's nodes, in the given order. It holds no
// state of its own, so it can be nested, and dropped at any time between calls.
func (f *Fleet) Subset(nodes []*Node) *Fleet {
	return &Fleet{Nodes: slices.Clone(nodes), shared: f.shared}
}

// RunGroups calls work for each group on a goroutine of its own, with a view of the group's nodes,
// and returns when all are done. The groups must share no node. If work panics, RunGroups panics
// in the end, so that the caller's goroutine can still write run.json and shut the workers down.
func (f *Fleet) RunGroups(groups [][]*Node, work func(index int, group *Fleet)) {
	var bug atomic.Pointer[error]
	var running sync.WaitGroup
	for index, nodes := range groups {
		running.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					bug.CompareAndSwap(nil, new(fmt.Errorf("%v\n%s", cause, debug.Stack())))
				}
			}()
			work(index, f.Subset(nodes))
		})
	}
	running.Wait()
	if err := bug.Load(); err != nil {
		panic(*err)
	}
}
