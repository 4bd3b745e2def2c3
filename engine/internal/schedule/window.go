package schedule

import "math"

// A Window says what a sequence longer than its context can see. When it has Size tokens and needs one more, it drops
// the Stride tokens that follow its first Kept. So what a token sees depends on its position alone.
// The zero Window never drops any.
type Window struct{ Size, Kept, Stride int }

// NewWindow returns a window that moves by whole pages and keeps at least the first keep tokens. It always keeps the
// first page, on which attention leans whatever it holds. If that leaves too little to move, it is the zero Window.
func NewWindow(context, keep, page int) Window {
	kept := max((min(keep, context)+page-1)/page, 1)
	movable := context/page - kept
	if movable < 2 {
		return Window{}
	}
	return Window{Size: context, Kept: kept * page, Stride: max(movable/4, 1) * page}
}

// Dropped returns how many tokens before pos it does not see.
func (w Window) Dropped(pos int) int {
	if w.Stride == 0 || pos < w.Size {
		return 0
	}
	return ((pos-w.Size)/w.Stride + 1) * w.Stride
}

// NextShift returns the first position after pos that drops more than pos does.
func (w Window) NextShift(pos int) int {
	if w.Stride == 0 {
		return math.MaxInt
	}
	return w.Size + w.Dropped(pos)
}
