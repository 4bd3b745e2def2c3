package tokenizer

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMalformedVocabulariesAreRefused(t *testing.T) {
	nan := slices.Repeat([]float32{float32(math.NaN())}, 256)
	for _, c := range []struct {
		keys map[string]any
		want string
	}{
		{map[string]any{keyModel: nil}, "has no tokenizer"},
		{map[string]any{keyModel: "rwkv"}, `tokenizer "rwkv" is not supported`},
		{map[string]any{keyPre: nil}, "does not name its pre-tokenizer"},
		{map[string]any{keyPre: "default"}, "does not name its pre-tokenizer"},
		{map[string]any{keyPre: "new\nthing"}, `pre-tokenizer "new\nthing" is not supported`},
		{map[string]any{keyTokens: nil}, "has 0 tokens"},
		{map[string]any{keyTokens: []int32{1}}, "tokens is not an array of strings"},
		{map[string]any{keyTypes: []int32{1}}, "256 tokens have 1 types"},
		{map[string]any{keyTypes: "control"}, "token_type is not an array"},
		{map[string]any{keyMerges: nil}, "merges is not an array"},
		{map[string]any{keyTokens: []string{strings.Repeat("a", 2000)}, keyTypes: []int32{typeControl}}, "over the limit"},
		{map[string]any{keyModel: modelSentencePiece}, "scores is not an array"},
		{map[string]any{keyModel: modelSentencePiece, keyScores: []float32{0}}, "256 tokens have 1 scores"},
		{map[string]any{keyModel: modelSentencePiece, keyScores: nan}, "not a number"},
		{map[string]any{keyModel: modelSentencePiece, keyPrependScheme: "twice"}, `is "twice"`},
		{map[string]any{keyModel: modelUnigram, keyScores: nan}, "not a number"},
		{map[string]any{keyModel: modelUnigram, keyScores: make([]float32, 256), keyCharsmap: []byte{9, 0, 0, 0, 1, 2, 3, 4}}, "cut short"},
	} {
		s := newSketch()
		s.keys = c.keys
		_, err := load(t, s.write(t))
		wantError(t, err, c.want)
	}
}

func TestFlawsThatCanBeIgnored(t *testing.T) {
	s := newSketch()
	ab := s.add("ab", typeNormal)
	s.add("ab", typeNormal)
	s.add("", typeControl)
	s.add("bc", typeNormal)
	s.tokens['z'] = "zz"
	s.merges = []string{"", " ", "a", "x y", "a b c", "日 本", "a b", "b c", "a b"}
	s.keys = map[string]any{keyPre: "gpt-2", keyBOS: uint32(math.MaxUint32), keyEOS: int32(-1), keyAddBOS: true, keyAddEOS: true}
	tok := s.load(t)
	wantIDs(t, tok, "azbcxy", Options{AddSpecial: true, ParseSpecial: true}, ab, 'c', 'x', 'y')
	if _, ok := tok.BOS(); ok {
		t.Error("a BOS out of range exists")
	}
	for _, id := range []int32{-1, int32(tok.Len())} {
		if tok.Piece(id)+tok.FirstPiece(id)+tok.Decode([]int32{id}, true) != "" || tok.IsControl(id) || tok.EndsTurn(id) {
			t.Errorf("token %d exists", id)
		}
	}
}

func TestAnyVocabularyEncodesWithinItself(t *testing.T) {
	fragment := rapid.SampledFrom([]string{"a", "b", " ", "▁", "Ġ", "\xc4", "<0x61>", "<0x", "<|a|>", "</s>", "\n"})
	word := rapid.Map(rapid.SliceOfN(fragment, 0, 3), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(r *rapid.T) {
		s := &sketch{tokens: rapid.SliceOfN(word, 1, 20).Draw(r, "tokens"), merges: rapid.SliceOf(word).Draw(r, "merges")}
		n := len(s.tokens)
		id := rapid.Int32Range(-1, int32(n))
		s.types = rapid.SliceOfN(rapid.Int32Range(0, 7), n, n).Draw(r, "types")
		s.keys = map[string]any{
			keyModel:  rapid.SampledFrom([]string{modelByteLevel, modelSentencePiece, modelWordPiece, modelUnigram}).Draw(r, "model"),
			keyScores: rapid.SliceOfN(rapid.Float32(), n, n).Draw(r, "scores"),
			keyBOS:    id.Draw(r, "bos"), keyEOS: id.Draw(r, "eos"), keyUnknown: id.Draw(r, "unknown"),
			keyCharsmap:  append([]byte{16, 0, 0, 0}, rapid.SliceOfN(rapid.Byte(), 16, 40).Draw(r, "charsmap")...),
			keyLeftStrip: rapid.SliceOf(id).Draw(r, "lstrip"), keyRightStrip: rapid.SliceOf(id).Draw(r, "rstrip"),
		}
		tok := s.load(t)
		text := strings.Join(rapid.SliceOf(fragment).Draw(r, "text"), "")
		for _, id := range tok.Encode(text, Options{AddSpecial: true, ParseSpecial: true}) {
			if id < 0 || int(id) >= n {
				r.Fatalf("token %d of %d", id, n)
			}
		}
		for _, id := range tok.Encode(text, Options{}) {
			if tok.IsControl(id) && (tok.EndsTurn(id) || id == tok.bos) {
				r.Fatalf("plain text gave the framing token %d", id)
			}
		}
	})
}
