package kernels

import "fmt"

// measureWhole notes the length of each sequence, for attention that looks ahead. Such a sequence cannot be continued
// from an earlier step, so its rows must be all of its positions.
func (e *Executor) measureWhole(b *Batch) error {
	if len(b.Pages) > cap(e.lengths) {
		return fmt.Errorf("step: %d sequences, where %d fit", len(b.Pages), cap(e.lengths))
	}
	e.lengths = e.lengths[:len(b.Pages)]
	clear(e.lengths)
	for _, row := range b.Rows {
		if row.Pos != e.lengths[row.Seq] {
			return fmt.Errorf("step: sequence %d must run whole, and lacks position %d", row.Seq, e.lengths[row.Seq])
		}
		e.lengths[row.Seq]++
	}
	e.threads = e.cpu.batchThreads
	return nil
}

// seen returns how many positions a row attends to.
func (e *Executor) seen(row Row) int {
	if e.program.Whole {
		return int(e.lengths[row.Seq])
	}
	return int(row.Pos) + 1
}
