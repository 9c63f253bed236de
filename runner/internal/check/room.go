package check

import "muster/schemas"

// Room is the memory that a rank's buffers may take, where there is least.
type Room struct {
	Bytes schemas.Size
	// Node and Place say where that is, and Free is all the free memory there.
	Node, Place string
	Free        schemas.Size
}

// LeastRoom finds the rank that has the least memory for its buffers. It is false if no free memory is known.
func (c *Cluster) LeastRoom() (least Room, known bool) {
	ranksOn := map[string]schemas.Size{}
	for _, n := range c.started(&Findings{}) {
		for _, rank := range n.Ranks {
			p, isKnown := c.poolOf(n, rank.GPU)
			if !isKnown {
				continue
			}
			ranksOn[p.id]++
			room := Room{Bytes: (p.free - keptFree(p.free, rank.GPU != nil)) / ranksOn[p.id], Node: n.Name, Place: p.noun, Free: p.free}
			if !known || room.Bytes < least.Bytes {
				least, known = room, true
			}
		}
	}
	return least, known
}

// keptFree is what the buffers must leave to others. On a GPU that is the library, which allocates after the
// preflight. nccl-tests leaves it 1 GiB, and another for each 16 GiB of the first 64.
func keptFree(free schemas.Size, onGPU bool) schemas.Size {
	const gibibyte = 1 << 30
	if !onGPU {
		return free / 4
	}
	forLibrary := gibibyte * (1 + min(4, (free+16*gibibyte-1)/(16*gibibyte)))
	return min(forLibrary, free/4)
}
