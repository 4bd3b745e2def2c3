package tokenizer

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

type workload struct{ name, text string }

// workloads returns prose, and the texts on which a careless tokenizer takes quadratic time.
func workloads(size int) []workload {
	random := rand.New(rand.NewPCG(3, 4))
	letters := make([]byte, size)
	for i := range letters {
		letters[i] = "etaoinshrdlu"[random.IntN(12)]
	}
	repeat := func(s string) string { return strings.Repeat(s, size/len(s)) }
	return []workload{
		{"prose", repeat("It's 1984, and the clocks were striking thirteen.\n")},
		{"letters", string(letters)}, {"capitals", repeat("A")}, {"han", repeat("日本語")},
		{"spaces", repeat(" ") + "x"}, {"blank-lines", repeat(" \n") + "1"}, {"digits", repeat("1234567")},
		{"special", repeat("<|extra_4321|>")}, {"nearly-special", repeat("<|extra_4321|")},
	}
}

// withSpecials gives a shared byte-level vocabulary another pre-tokenizer and more control tokens.
func withSpecials(t testing.TB, pre string, specials int) *Tokenizer {
	f, err := gguf.Open(sharedPath(t, "gpt-2"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	s := &sketch{keys: map[string]any{keyPre: pre}}
	tokens, _ := f.Strings(keyTokens)
	merges, _ := f.Strings(keyMerges)
	for i := range tokens.Len() {
		s.add(tokens.At(i), typeNormal)
	}
	for i := range merges.Len() {
		s.merges = append(s.merges, merges.At(i))
	}
	for i := range specials {
		s.add(fmt.Sprintf("<|extra_%d|>", i), typeControl)
	}
	return s.load(t)
}

func TestWorkIsNearLinear(t *testing.T) {
	// A byte makes at most three pairs, and each goes through a heap of at most 20 levels. Work that is quadratic, or
	// that is repeated for each control token, comes to thousands of steps a byte.
	const size, mostPerByte = 1 << 18, 3 * 20
	for name, tok := range map[string]*Tokenizer{
		"byte-level": withSpecials(t, "llama-bpe", 10000), "sentencepiece": mustLoad(t, sharedPath(t, "llama-spm")),
	} {
		for _, w := range workloads(size) {
			var e encoder
			tok.encode(&e, w.text, Options{ParseSpecial: true})
			if e.work > mostPerByte*size {
				t.Errorf("%s on %s: %d steps a byte", name, w.name, e.work/size)
			}
			if tok.Decode(e.ids, true) != w.text {
				t.Errorf("%s on %s: the text does not round-trip", name, w.name)
			}
		}
	}
}

func TestEveryPreTokenizerKeepsTheText(t *testing.T) {
	text := strings.Join(randomTexts(100, "\xff", "\xe2\x80"), "")
	for _, pre := range preTokenizers {
		for _, pattern := range pre.patterns {
			if words := newSplitter(pattern)(nil, text); len(words) == 0 || strings.Join(words, "") != text {
				t.Errorf("%s loses text", pattern)
			}
		}
	}
}

func TestConcurrentEncoding(t *testing.T) {
	tok, text := mustLoad(t, sharedPath(t, "falcon")), strings.Join(randomTexts(50), "")
	want := tok.Encode(text, Options{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() { wantIDs(t, tok, text, Options{}, want...) })
	}
	callers.Wait()
}

// largeVocabulary has the counts of Llama 3's: 128,256 tokens and 280,000 merges. Its merges are shuffled among
// their neighbours, so that loading must look most of them up.
func largeVocabulary(t testing.TB) *gguf.File {
	s, random, seen := newSketch(), rand.New(rand.NewPCG(5, 6)), map[string]bool{}
	for len(s.tokens) < 128000 {
		word := make([]byte, 3+random.IntN(7))
		for i := range word {
			word[i] = byte('a' + random.IntN(26))
		}
		token := [...]string{"", "Ġ"}[random.IntN(2)] + string(word)
		if seen[token] {
			continue
		}
		seen[token] = true
		s.add(token, typeNormal)
		for cut := 1; cut <= 2 || len(s.merges) < len(s.tokens)*280/128 && cut < len(word); cut++ {
			s.merges = append(s.merges, token[:len(token)-cut]+" "+token[len(token)-cut:])
			last := len(s.merges) - 1
			other := max(0, last-random.IntN(16))
			s.merges[last], s.merges[other] = s.merges[other], s.merges[last]
		}
	}
	for i := range 256 {
		s.add(fmt.Sprintf("<|reserved_%d|>", i), typeControl)
	}
	f, err := gguf.Open(s.write(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func TestLoadingIsFrugal(t *testing.T) {
	f := largeVocabulary(t)
	var tok *Tokenizer
	allocations := testing.AllocsPerRun(1, func() {
		var err error
		if tok, err = Load(f); err != nil {
			t.Fatal(err)
		}
	})
	live := func() int64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	runtime.GC() // pools empty in two collections
	with := live()
	runtime.KeepAlive(tok)
	tok = nil
	if kept := with - live(); allocations > 200 || kept > 6<<20 || kept < 1<<20 {
		t.Errorf("%.0f allocations, %d bytes kept", allocations, kept)
	}
}

func BenchmarkLoad(b *testing.B) {
	f := largeVocabulary(b)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Load(f); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkEncode shows time to be near linear where a workload has about the same rate at both sizes.
func BenchmarkEncode(b *testing.B) {
	run := func(name string, load func(*testing.B) *Tokenizer) {
		b.Run(name, func(b *testing.B) {
			tok := load(b)
			for _, size := range []int{1 << 16, 1 << 20} {
				for _, w := range workloads(size) {
					b.Run(fmt.Sprintf("%s/%dKiB", w.name, size>>10), func(b *testing.B) {
						b.SetBytes(int64(len(w.text)))
						for b.Loop() {
							tok.Encode(w.text, Options{ParseSpecial: true})
						}
					})
				}
			}
		})
	}
	run("sentencepiece", func(b *testing.B) *Tokenizer { return mustLoad(b, sharedPath(b, "llama-spm")) })
	for _, pre := range preTokenizers {
		name := strings.Fields(pre.names)[0]
		run(name, func(b *testing.B) *Tokenizer { return withSpecials(b, name, 10000) })
	}
}
