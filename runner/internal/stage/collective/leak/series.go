package leak

import "sort"

// A reading is the memory in use after the index'th look.
type reading struct {
	index   int32
	seconds float32
	bytes   int64
}

// A series keeps the floor of one rank's memory: for each moment, the least that was in use from
// then on. Memory that is given back leaves no trace in it, so noise and temporary buffers do not count.
type series struct {
	// floor ascends in all fields, and ends with the latest reading.
	floor []reading
}

const (
	// thinAbove is the length from which a floor is thinned.
	thinAbove = 256
	// A reading may go if its neighbours are closer to each other than this fraction of its age.
	ageFraction = 24
)

func (s *series) add(next reading) {
	for len(s.floor) > 0 && s.floor[len(s.floor)-1].bytes >= next.bytes {
		s.floor = s.floor[:len(s.floor)-1]
	}
	s.floor = append(s.floor, next)
	if len(s.floor) > thinAbove && next.index%64 == 0 {
		s.thin(next.index)
	}
}

func (s *series) thin(now int32) {
	kept := s.floor[:1]
	last := len(s.floor) - 1
	for i := 1; i < last; i++ {
		gap := s.floor[i+1].index - kept[len(kept)-1].index
		if gap > (now-s.floor[i].index)/ageFraction {
			kept = append(kept, s.floor[i])
		}
	}
	s.floor = append(kept, s.floor[last])
}

func (s *series) floorAt(index int) reading {
	return s.floor[sort.Search(len(s.floor), func(i int) bool { return int(s.floor[i].index) >= index })]
}

const (
	// parts is the number of equal parts of a window, in each of which a leak must show.
	parts = 5
	// leastGrowth is above what allocators and the Go runtime take and keep on their own.
	leastGrowth = 8 << 20
)

// A growth is a steady rise over a window of readings.
type growth struct {
	bytes     int64
	perSecond float64
}

// steadyGrowth looks at the last parts*step readings. The floor must rise in each part, and must not be levelling off.
func (s *series) steadyGrowth(step int) (growth, bool) {
	if len(s.floor) <= parts {
		return growth{}, false
	}
	start := int(s.floor[len(s.floor)-1].index) - parts*step
	var at [parts + 1]reading
	for i := range at {
		at[i] = s.floorAt(start + i*step)
	}
	// The last part ends with a bare reading, which may be noise. It only has to confirm the others.
	first, middle, last := at[0], at[(parts-1)/2], at[parts-1]
	risen := last.bytes - first.bytes
	if risen < leastGrowth || last.seconds <= first.seconds {
		return growth{}, false
	}
	mean := risen / (parts - 1)
	for i := range parts {
		if 2*(at[i+1].bytes-at[i].bytes) < mean {
			return growth{}, false
		}
	}
	if 4*(last.bytes-middle.bytes) < 3*(middle.bytes-first.bytes) {
		return growth{}, false
	}
	return growth{bytes: risen + mean, perSecond: float64(risen) / float64(last.seconds-first.seconds)}, true
}
