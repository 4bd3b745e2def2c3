package kernels

// PageTokens is the number of positions in a KV page.
const PageTokens = 32

// A Page holds the keys and values of [PageTokens] positions of one sequence, for all layers. Its layout is the back
// end's own. It need not be cleared before use, and a copy of its bytes is as good as the page.
type Page []byte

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
	Rows   []Row
	Pages  [][]Page // each sequence's page table, covering its last row
	Shifts []Shift  // each sequence's shift; may be empty if none has shifted
}

// A Shift says that Dropped tokens were cut out of a sequence after its first KeptPages pages. Rows' positions count
// only what remains in the page table.
//
// No key changes. Later keys stay rotated for where they were, and so are new ones; against the kept pages a query is
// turned back by Dropped. Only models with rotary positions can shift.
type Shift struct{ KeptPages, Dropped int }
