package schedule

// PlanWhole is [Plan] for sequences that cannot be split. The oldest of the tenant that is least ahead runs whatever its
// size, and the others join it in order where they fit, that tenant's first.
func PlanWhole(demands []Demand, limits Limits, rows []int) {
	room, first := limits.Batch, 0
	if limits.Streaming {
		room = min(room, limits.Chunk)
	}
	for i, d := range demands {
		if rows[i] = 0; d.Lead < demands[first].Lead {
			first = i
		}
	}
	for _, own := range [...]bool{true, false} {
		for i, d := range demands {
			if own == (d.Lead == demands[first].Lead) && (i == first || d.Rows <= room && !d.delays(demands[first])) {
				rows[i], room = d.Rows, room-d.Rows
			}
		}
	}
}
