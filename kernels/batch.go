package kernels

import "slices"

// A Row is one token of a batch.
type Row struct {
	Seq    int32 // index into Batch.Pages
	Pos    int32
	Token  int32
	Type   uint8 // its row of Embed.Types
	Logits bool  // whether to compute the next token's logits
}

// A Batch is the work of one step: any mix of sequences, each with any number of rows. The rows of one sequence are
// adjacent and in order of position.
type Batch struct {
	Rows []Row
	// Pages has each sequence's table of [Full] pages, covering its last row.
	Pages [][]Page
	// Windows has each sequence's table of [Windowed] pages, if the program has a Reach. It too is indexed by position
	// over PageTokens, and a page may be absent if no row of the step sees any of it.
	Windows [][]Page
	States  []State // each sequence's, if the program has recurrences
	Shifts  []Shift // each sequence's shift; may be empty if none has shifted
	Mixes   []Mix   // each sequence's adapters; may be empty if none has any
}

// Tables returns each sequence's page table for a cache's group, which is [Full] or [Windowed].
func (b *Batch) Tables(g Group) [][]Page {
	if g == Windowed {
		return b.Windows
	}
	return b.Pages
}

func (b *Batch) shifted() bool {
	return slices.ContainsFunc(b.Shifts, func(s Shift) bool { return s.Dropped != 0 })
}

// A Shift says that Dropped tokens were cut out of a sequence after its first KeptPages pages. Rows' positions count
// only what remains in the page tables.
//
// No key changes. Later keys stay rotated for where they were, and so are new ones; against the kept pages a query is
// turned back by Dropped. Only models with rotary positions and no recurrence can shift.
type Shift struct{ KeptPages, Dropped int }

// A State says where one sequence's recurrences stand, and how far a step takes them.
//
// A recurrence cannot be undone, so it takes in only positions that are sure. For a guess it runs on a copy, and notes
// the row's inputs in the journal. The step that next meets the sequence replays the journal up to its first row, and
// so a wrong guess leaves no trace.
type State struct {
	From Page // holds the first Len positions; it may be Page itself, and is not read if Len is 0
	Len  int  // at most JournalRows before the first row
	Page Page // is left holding the first Sure positions
	Sure int  // from Len to the end of the rows, and at most JournalRows before that

	Journal   Page       // may be absent if the rows begin at Len and end at Sure
	Snapshots []Snapshot // in order
}

// A Snapshot asks for a copy of a [State] as it passes Len positions, which is from the state's own Len to its Sure.
type Snapshot struct {
	Len  int
	Page Page
}

// JournalRows is how many positions a sequence may run ahead of its [State].
const JournalRows = 16
