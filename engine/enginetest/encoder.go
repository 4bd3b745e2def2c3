package enginetest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/arch"
	"github.com/hotseat/hotseat/gguf"
)

// Encoder describes a small BERT of random weights. Its vocabulary has [UNK], [CLS] and [SEP], and then a token for each
// visible ASCII character, so a text has as many tokens as such characters, and two more.
type Encoder struct {
	Pooling string // mean (if empty), cls, last, or rank for a cross-encoder
	Context int    // 512 if zero
}

// EncoderWidth is the size of an [Encoder]'s embeddings.
const EncoderWidth = 64

// WriteEncoder writes a model that embeds or reranks. The same options give the same file.
func WriteEncoder(path string, o Encoder) error {
	const normal, control = 1, 3
	tokens, types := []string{"[UNK]", "[CLS]", "[SEP]"}, []int32{control, control, control}
	for c := '!'; c <= '~'; c++ {
		tokens, types = append(tokens, "▁"+string(c), string(c)), append(types, normal, normal)
	}
	pooling, poolingErr := arch.ParsePooling(cmp.Or(o.Pooling, "mean"))
	params := arch.Params{
		Architecture: "bert", Context: cmp.Or(o.Context, 512), Vocabulary: len(tokens), Layers: 2, Width: EncoderWidth,
		FeedForward: 96, Heads: 2, KVHeads: 2, HeadDim: EncoderWidth / 2, Epsilon: 1e-12, TokenTypes: 2, Pooling: pooling,
	}
	tensors, err := params.Tensors(func(name string) bool { return name == "cls.weight" })
	if err = cmp.Or(poolingErr, err); err != nil {
		return fmt.Errorf("write an encoder: %w", err)
	}
	floats := slices.Repeat([]gguf.Type{gguf.F32}, len(tensors))
	return gguf.WriteFile(path, append(params.Metadata(), []gguf.Entry{
		{Key: "tokenizer.ggml.model", Value: "bert"},
		{Key: "tokenizer.ggml.tokens", Value: tokens},
		{Key: "tokenizer.ggml.token_type", Value: types},
		{Key: "tokenizer.ggml.unknown_token_id", Value: uint32(0)},
		{Key: "tokenizer.ggml.bos_token_id", Value: uint32(1)},
		{Key: "tokenizer.ggml.seperator_token_id", Value: uint32(2)}, // so spelled in files
	}...), Shape{}.randomTensors(tensors, floats, 0))
}
