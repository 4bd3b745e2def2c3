package reply

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTextIsReleasedAsSoonAsItIsCertain(t *testing.T) {
	for _, c := range []struct {
		stops, pieces, want []string
		notes               []int // how many come with each piece
	}{
		{nil, []string{"a\xf0\x9f", "\x98", "\x80b"}, []string{"a", "", "😀b"}, []int{0, 0, 3}},
		{nil, []string{"a", "\xf0\x9f"}, []string{"a", "\uFFFD\uFFFD"}, []int{1, 1}},
		{[]string{"END"}, []string{"aE", "N", "x", "E"}, []string{"a", "", "ENx", "E"}, []int{0, 0, 3, 1}},
		{[]string{"END"}, []string{"aE", "N", "Dx"}, []string{"a", "", ""}, []int{0, 0, 1}},
		{[]string{"", "b", "abc"}, []string{"x", "abc"}, []string{"x", ""}, []int{1, 0}},
	} {
		text := NewText[int](c.stops)
		var got []string
		var counts []int
		for i, piece := range c.pieces {
			stopped := text.Write(piece)
			text.Note(i)
			out, notes := text.Take(stopped || i == len(c.pieces)-1)
			got, counts = append(got, out), append(counts, len(notes))
		}
		if !slices.Equal(got, c.want) || !slices.Equal(counts, c.notes) {
			t.Errorf("%q: got %q with %v notes, want %q with %v", c.pieces, got, counts, c.want, c.notes)
		}
	}
}

func TestAnySplitGivesTheSameText(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		words := func(n int, alphabet ...string) (s string) {
			for range n {
				s += alphabet[random.IntN(len(alphabet))]
			}
			return s
		}
		whole := words(random.IntN(20), "a", "a", "b", "é", "😀", "\xf0\x9f", "\xff")
		stop := words(1+random.IntN(4), "a", "b", "é", "😀")
		want, _, wantStop := strings.Cut(whole, stop)

		text := NewText[int]([]string{stop})
		got, stopped, wantNotes := "", false, 0
		var notes []int
		for at := 0; at < len(whole) && !stopped; {
			end := min(at+1+random.IntN(5), len(whole))
			stopped = text.Write(whole[at:end])
			text.Note(at)
			if at < len(want) {
				wantNotes++
			}
			out, more := text.Take(stopped || end == len(whole))
			if !utf8.ValidString(out) {
				t.Fatalf("seed %d: released %q", seed, out)
			}
			got, notes, at = got+out, append(notes, more...), end
		}
		if got != string([]rune(want)) || stopped != wantStop || len(notes) != wantNotes || !slices.IsSorted(notes) {
			t.Fatalf("seed %d: %q up to %q gave %q, %v, notes %v", seed, whole, stop, got, stopped, notes)
		}
	}
}
