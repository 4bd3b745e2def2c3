package hubtest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Checkpoint returns the files of a tiny Llama that can be converted, with its weights in that many safetensors files.
func Checkpoint(shards int) map[string][]byte {
	const width, vocabulary = 32, 257
	shapes := map[string][]int{"model.embed_tokens.weight": {vocabulary, width}, "model.norm.weight": {width}}
	for _, name := range []string{"input_layernorm", "post_attention_layernorm"} {
		shapes["model.layers.0."+name+".weight"] = []int{width}
	}
	for _, name := range []string{"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"} {
		shapes["model.layers.0."+name+"_proj.weight"] = []int{width, width}
	}
	type object = map[string]any
	files := map[string][]byte{
		"config.json": marshal(object{
			"architectures": []string{"LlamaForCausalLM"}, "model_type": "llama", "vocab_size": vocabulary,
			"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1, "num_attention_heads": 1,
			"max_position_embeddings": 512, "rms_norm_eps": 1e-5, "tie_word_embeddings": true, "eos_token_id": 256,
		}),
		"tokenizer.json": marshal(object{
			"added_tokens":  []object{{"id": 256, "content": "<|end|>", "special": true}},
			"pre_tokenizer": object{"type": "ByteLevel", "add_prefix_space": false, "use_regex": true},
			"decoder":       object{"type": "ByteLevel"},
			"model":         object{"type": "BPE", "vocab": byteTokens(), "merges": []string{}},
		}),
		"tokenizer_config.json": marshal(object{"eos_token": "<|end|>"}),
		"chat_template.jinja":   []byte("{% for m in messages %}{{ m.content }}<|end|>{% endfor %}"),
	}

	names, shardOf := slices.Sorted(maps.Keys(shapes)), map[string]string{}
	for shard := range shards {
		file := "model.safetensors"
		if shards > 1 {
			file = fmt.Sprintf("model-%05d-of-%05d.safetensors", shard+1, shards)
		}
		header, data := object{}, []byte{}
		for i := shard; i < len(names); i += shards {
			start, values := len(data), 1
			for _, d := range shapes[names[i]] {
				values *= d
			}
			for j := range values {
				data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(math.Sin(float64(i+j*j)))))
			}
			header[names[i]] = object{"dtype": "F32", "shape": shapes[names[i]], "data_offsets": []int{start, len(data)}}
			shardOf[names[i]] = file
		}
		text := marshal(header)
		files[file] = slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data)
	}
	if shards > 1 {
		files["model.safetensors.index.json"] = marshal(object{"weight_map": shardOf})
	}
	return files
}

// byteTokens spells each byte as byte-level BPE does: as itself if that is visible, or else as a letter past U+00FF.
func byteTokens() map[string]int {
	tokens, spare := map[string]int{}, rune(256)
	for b := range 256 {
		r := rune(b)
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			r, spare = spare, spare+1
		}
		tokens[string(r)] = b
	}
	return tokens
}

func marshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
