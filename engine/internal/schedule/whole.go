package schedule

// PlanWhole is [Plan] for sequences that cannot be split. The oldest runs whatever its size, and the others join it in
// order where they fit.
func PlanWhole(demands []Demand, limits Limits, rows []int) {
	room := limits.Batch
	if limits.Streaming {
		room = min(room, limits.Chunk)
	}
	for i, d := range demands {
		rows[i] = 0
		if i == 0 || d.Rows <= room {
			rows[i], room = d.Rows, room-d.Rows
		}
	}
}
