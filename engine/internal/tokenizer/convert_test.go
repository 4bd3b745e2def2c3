package tokenizer

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const tinyTokenizer = `{
	"added_tokens": [{"id": 3, "content": "<a>", "special": true}, {"id": 4, "content": "<b>", "special": true},
		{"id": 5, "content": "<c>"}, {"id": 6, "content": "<d>"}, {"id": 8, "content": "<e>"}, {"id": 99, "content": "<image>"}],
	"normalizer": null,
	"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
	"model": {"type": "BPE", "vocab": {"x": 0, "y": 1, "xy": 2}, "merges": ["x y"]}
}`

func writeFolder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		if !slices.Contains(Files(), name) {
			t.Errorf("Files leaves out %s", name)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestConvertGathersTheSettings(t *testing.T) {
	dir := writeFolder(t, map[string]string{
		fileTokenizer: "\ufeff" + tinyTokenizer,
		fileSettings: `{"eos_token": {"content": "<b>"}, "bos_token": null, "add_bos_token": true,
			"chat_template": [{"name": "default", "template": "old"}, {"name": "tool use", "template": "tools"}]}`,
		fileSpecialTokens: `{"bos_token": "<a>", "eos_token": "<a>"}`,
		fileGeneration:    `{"bos_token_id": null, "eos_token_id": [5, 4, 6, 8, 1000]}`,
		fileModel:         `{"bos_token_id": 0, "eos_token_id": 4}`,
		fileTemplate:      "\ufeffone\r\ntwo",
	})
	keys, err := Convert(dir, 10)
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]any{}
	for _, entry := range keys {
		got[entry.Key] = entry.Value
	}
	want := map[string]any{
		keyModel: "gpt2", keyPre: "gpt-2", keyMerges: []string{"x y"},
		keyTokens: []string{"x", "y", "xy", "<a>", "<b>", "<c>", "<d>", "[PAD7]", "<e>", "[PAD9]"},
		keyTypes:  []int32{1, 1, 1, 3, 3, 4, 4, 5, 4, 5},
		keyBOS:    uint32(3), keyEOS: uint32(4), keyEOT: uint32(5), keyEOM: uint32(6), keyEndIDs: []int32{4, 5, 6, 8},
		keyAddBOS: true, keyAddEOS: false,
		keyTemplate: "one\ntwo", keyTemplate + ".tool_use": "tools", keyTemplateNames: []string{"tool_use"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	tok := mustLoad(t, writeGGUF(t, keys))
	for id := range int32(tok.Len()) {
		if tok.EndsTurn(id) != slices.Contains([]int32{4, 5, 6, 8}, id) {
			t.Errorf("EndsTurn(%d) = %t", id, tok.EndsTurn(id))
		}
	}
	if text := tok.Decode([]int32{3, 2, 9}, false); text != "xy" {
		t.Errorf("control tokens and padding show in %q", text)
	}
}

func TestConvertAddsTokensToSentencePiece(t *testing.T) {
	// Four pieces, then a trainer of BPE and a normalizer that keeps runs of spaces.
	const proto = "\x0a\x09\x0a\x05<unk>\x18\x02" + "\x0a\x07\x0a\x03<s>\x18\x03" + "\x0a\x05\x0a\x03▁" + "\x0a\x03\x0a\x01x" +
		"\x12\x02\x18\x02" + "\x1a\x02\x20\x00"
	tok := mustLoad(t, convertFolder(t, writeFolder(t, map[string]string{
		fileSentencePiece: proto,
		fileAddedTokens:   `{"<a>": 4, "<b>": 5}`,
		fileSettings:      `{"legacy": false, "added_tokens_decoder": {"5": {"content": "<b>", "special": true}}}`,
	}), 0))
	wantIDs(t, tok, "x<a>x<b>", Options{AddSpecial: true, ParseSpecial: true}, 1, 2, 3, 4, 3, 5)
	wantIDs(t, tok, "<a><b>", Options{}, 4, 0)
}

func TestConvertRefusesWhatItCannotMatch(t *testing.T) {
	const byteLevel = `{"type": "ByteLevel", "add_prefix_space": false}`
	for _, c := range []struct{ old, replacement, want string }{
		{`"BPE"`, `"WordLevel"`, `model "WordLevel" is not supported`},
		{`"BPE"`, `"BPE", "end_of_word_suffix": "</w>"`, "parts of a word"},
		{`"normalizer": null`, `"normalizer": {"type": "Lowercase"}`, `normalizer "Lowercase"`},
		{`"add_prefix_space": false`, `"add_prefix_space": true`, `pre-tokenizer "ByteLevel"`},
		{byteLevel, `{"type": "Whitespace"}`, "neither byte-level nor"},
		{byteLevel, `{"type": "Sequence", "pretokenizers": [{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "x+"}}, ` + byteLevel + `]}`, `patterns "x+`},
		{`"y": 1`, `"y": 0`, "two tokens have the id 0"},
		{`"y": 1`, `"y": -1`, "the id -1"},
		{`"y": 1`, `"y": 2000000000`, "the id 2000000000"},
		{`"y": 1`, `"y": 50`, "51 tokens and the model only 10"},
		{`["x y"]}`, `[`, "tokenizer.json is damaged"},
		{tinyTokenizer, "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
	} {
		_, err := Convert(writeFolder(t, map[string]string{fileTokenizer: strings.Replace(tinyTokenizer, c.old, c.replacement, 1)}), 10)
		wantError(t, err, c.want)
	}
	_, err := Convert(t.TempDir(), 10)
	wantError(t, err, "neither tokenizer.json nor tokenizer.model")
}

func TestConvertRefusesWhatWouldNotLoad(t *testing.T) {
	unigram := fuzzedTokenizers[3]
	for _, c := range []struct{ tokenizer, old, replacement, want string }{
		{tinyTokenizer, "<c>", strings.Repeat("c", maxAddedBytes+1), "added token 5 has 1025 bytes, over the limit of 1024"},
		{unigram, "▁x", strings.Repeat("x", maxUnigramBytes+1), "a token has 257 bytes, over the limit of 256"},
		{unigram, "CAAAAADkAQB4AQAAeQA=", "CAAAAA==", "is cut short"},
	} {
		_, err := Convert(writeFolder(t, map[string]string{fileTokenizer: strings.Replace(c.tokenizer, c.old, c.replacement, 1)}), 10)
		wantError(t, err, c.want+", so the file would not load")
	}
	longest := strings.Replace(tinyTokenizer, "<c>", strings.Repeat("c", maxAddedBytes), 1)
	mustLoad(t, convertFolder(t, writeFolder(t, map[string]string{fileTokenizer: longest}), 10))
}
