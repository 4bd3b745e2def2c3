package tokenizer

import "slices"

// Frame puts the special tokens around an encoded text, and cuts the text so that all of it has at most limit tokens.
func (t *Tokenizer) Frame(text []int32, limit int) []int32 {
	before, after := t.marks()
	return slices.Concat(before, text[:min(len(text), max(limit-len(before)-len(after), 0))], after)
}

// FramePair is Frame for the two texts that a cross-encoder compares. The longer is cut first. The tokens from second on
// are of the second token type.
func (t *Tokenizer) FramePair(a, b []int32, limit int) (ids []int32, second int) {
	before, after := t.marks()
	var between []int32
	if t.separatesTwice {
		between = after
	}
	room := max(limit-len(before)-len(between)-2*len(after), 0)
	shorter, longer := &a, &b
	if len(a) > len(b) {
		shorter, longer = longer, shorter
	}
	*shorter = (*shorter)[:min(len(*shorter), room/2)]
	*longer = (*longer)[:min(len(*longer), room-len(*shorter))]

	ids = slices.Concat(before, a, after, between, b, after)
	if t.separatesTwice {
		return ids, len(ids) // RoBERTa's way, which has one type
	}
	return ids, len(before) + len(a) + len(after)
}

func (t *Tokenizer) marks() (before, after []int32) {
	if t.addBOS && t.bos != none {
		before = []int32{t.bos}
	}
	if t.addEOS && t.eos != none {
		after = []int32{t.eos}
	}
	return before, after
}
