package enginetest

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/chat"
	"github.com/hotseat/hotseat/gguf"
)

var controlTokens = [...]string{"<|endoftext|>", "<|im_start|>", "<|im_end|>"}

// fixedTokens counts the tokens that every vocabulary has.
const fixedTokens = 256 + len(controlTokens)

// vocabulary is byte-level BPE: the bytes, then the words, then the control tokens.
type vocabulary struct {
	words    []string
	control  []string // the words that are control tokens
	merges   [][2]string
	splitter string // the pre-tokenizer's name
	template string // ChatML if empty

	templateEnd string // more of its source
}

func (v vocabulary) metadata() []gguf.Entry {
	const normal, control, added = 1, 3, 4
	var tokens []string
	var types []int32
	add := func(token string, typ int32) { tokens, types = append(tokens, token), append(types, typ) }
	for b := range 256 {
		add(spell(string([]byte{byte(b)})), normal)
	}
	for _, word := range v.words {
		switch {
		case slices.Contains(v.control, word):
			add(word, control)
		case word == think || word == thought:
			add(word, added)
		default:
			add(spell(word), normal)
		}
	}
	for _, token := range controlTokens {
		add(token, control)
	}
	merges := make([]string, len(v.merges))
	for i, pair := range v.merges {
		merges[i] = spell(pair[0]) + " " + spell(pair[1])
	}
	chatML, _ := chat.Builtin("chatml")
	return []gguf.Entry{
		{Key: "tokenizer.ggml.model", Value: "gpt2"},
		{Key: "tokenizer.ggml.pre", Value: v.splitter},
		{Key: "tokenizer.ggml.tokens", Value: tokens},
		{Key: "tokenizer.ggml.token_type", Value: types},
		{Key: "tokenizer.ggml.merges", Value: merges},
		{Key: "tokenizer.ggml.bos_token_id", Value: uint32(len(tokens) - len(controlTokens))},
		{Key: "tokenizer.ggml.eos_token_id", Value: uint32(len(tokens) - 1)},
		{Key: "tokenizer.ggml.add_bos_token", Value: false},
		{Key: "tokenizer.chat_template", Value: cmp.Or(v.template, chatML) + v.templateEnd},
	}
}

// spell writes bytes in GPT-2's alphabet: the visible characters of Latin-1 stand for themselves, and the other bytes
// take the characters from U+0100 on, in order.
func spell(raw string) string {
	var text strings.Builder
	for _, b := range []byte(raw) {
		r := rune(b)
		switch {
		case b <= ' ':
			r += 0x100
		case b >= 0x7f && b <= 0xa0:
			r += 0x121 - 0x7f
		case b == 0xad:
			r = 0x143
		}
		text.WriteRune(r)
	}
	return text.String()
}

// inventWords makes words of letters, some after a space, each by joining two earlier ones. As in Llama 3's vocabulary,
// every way to split a word into two tokens is a merge; there are about two for each word, and a word has about six bytes.
func inventWords(count int) (words []string, merges [][2]string) {
	const longest = 12
	rng := rand.New(rand.NewPCG(1, 2))
	tails := strings.Split("etaoinshrdlcumwfgypbvkjxqz", "")
	heads := append([]string{" "}, tails...)
	known := make(map[string]bool, count+len(heads))
	for _, letter := range heads {
		known[letter] = true
	}
	// Favouring early tokens makes words share their parts, as real ones do.
	pick := func(tokens []string, skew int) string {
		at := float64(len(tokens))
		for range skew {
			at *= rng.Float64()
		}
		return tokens[int(at)]
	}
	for len(words) < count {
		word := pick(heads, 3) + pick(tails, 8)
		if len(word) > longest || known[word] {
			continue
		}
		known[word] = true
		words, heads = append(words, word), append(heads, word)
		if word[0] != ' ' {
			tails = append(tails, word)
		}
	}
	for _, word := range words {
		for cut := 1; cut < len(word); cut++ {
			if known[word[:cut]] && known[word[cut:]] {
				merges = append(merges, [2]string{word[:cut], word[cut:]})
			}
		}
	}
	return words, merges
}
