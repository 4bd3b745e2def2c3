package grammartest

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/hotseat/hotseat/engine/internal/grammar"
)

var (
	// someWords span the parts of a text, end within a character, and are longer than a matcher's near limits.
	someWords      = Tokenizer{"aa", "ab", "abc", `":`, `"}`, `","`, "00", "1.5", "é", "日\xe6", "aaaaaaaaaaaaaaaaaaaa"}
	wordVocabulary = sync.OnceValue(func() *grammar.Vocabulary { return grammar.NewVocabulary(someWords) })
)

// Follow is [Walk] with tokens of several bytes, for any grammar at all. It also fails the test if the mask and the
// matcher's word on single tokens differ. It gives up on a grammar that is too complex.
func Follow(t testing.TB, g *grammar.Grammar, seed uint64, most int) (text string, ended bool) {
	t.Helper()
	random, m, logits := rand.New(rand.NewPCG(seed, 0)), g.Start(wordVocabulary()), make([]float32, someWords.Len())
	for range most {
		clear(logits)
		if m.Mask(logits) != nil {
			break
		}
		var allowed []int32
		for id := range int32(len(logits)) {
			if logits[id] == 0 {
				allowed = append(allowed, id)
			}
			if (id >= End || random.IntN(8) == 0) && m.Allows(id) != (logits[id] == 0) && m.Mask(logits) == nil {
				t.Fatalf("after %q the mask is wrong about %q", text, someWords.Piece(id))
			}
		}
		if allowed == nil {
			t.Fatalf("a dead end after %q", text)
		}
		token := allowed[random.IntN(len(allowed))]
		if liked := []int32{End, End, '"', '"', ']', '}', ',', allowed[len(allowed)-1]}[random.IntN(8)]; logits[liked] == 0 {
			token = liked
		}
		if token == End {
			return text, true
		}
		if err := m.Accept(token); errors.Is(err, grammar.ErrTooComplex) {
			break
		} else if err != nil {
			t.Fatalf("after %q: %v", text, err)
		}
		text += someWords.Piece(token)
	}
	return text, false
}
