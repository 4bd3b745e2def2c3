package arch

// llama is Llama 2 and 3, Mistral and SmolLM.
var llama = architecture{
	epsilonKey: rmsEpsilonKey,
	emit: func(b *builder) {
		tokens := b.embed(nil)
		rope := b.rope(neighbours)
		for blk := range b.blocks() {
			b.attend(b.rotaryAttention(blk, rope))
			b.feed(b.swiGLU(blk))
		}
		b.predict(b.rmsNorm("output_norm", b.Width), tokens)
	},

	modelTypes: map[string]configReader{
		"llama":   rotaryConfig{Context: 2048}.reader(neverSlides),
		"mistral": rotaryConfig{Context: 131072, KVHeads: 8, Window: 4096}.reader(alwaysSlides),
	},
	// transformers rotates the halves of a head, and files of this architecture rotate neighbours.
	checkpoint: rotaryCheckpoint(map[string]source{
		"blk.#.attn_q": {name: "layers.#.self_attn.q_proj", layout: Interleaved},
		"blk.#.attn_k": {name: "layers.#.self_attn.k_proj", layout: Interleaved},
	}),
}
