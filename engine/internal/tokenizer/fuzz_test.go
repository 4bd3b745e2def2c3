package tokenizer

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

const fuzzedText = " x<a>xy  <c>é▁y\n\xff"

// fuzzedTokenizers has one of each kind. The last is a tokenizer.model.
var fuzzedTokenizers = []string{
	tinyTokenizer,
	`{"added_tokens":[{"id":5,"content":"<a>","special":true,"lstrip":true,"rstrip":true}],
"normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},{"type":"Replace","pattern":{"String":" "},"content":"▁"}]},
"model":{"type":"BPE","byte_fallback":true,"unk_token":"<unk>","vocab":{"<unk>":0,"▁":1,"x":2,"▁x":3,"<0xFF>":4},"merges":[["▁","x"]]}}`,
	`{"normalizer":{"type":"BertNormalizer","clean_text":true,"handle_chinese_chars":true,"lowercase":true},
"pre_tokenizer":{"type":"BertPreTokenizer"},"post_processor":{"type":"BertProcessing","cls":["[CLS]",1],"sep":["[SEP]",2]},
"model":{"unk_token":"[UNK]","continuing_subword_prefix":"##","max_input_chars_per_word":100,"vocab":{"[UNK]":0,"[CLS]":1,"[SEP]":2,"x":3,"##y":4}}}`,
	`{"normalizer":{"type":"Precompiled","precompiled_charsmap":"CAAAAADkAQB4AQAAeQA="},"pre_tokenizer":{"type":"Metaspace","replacement":"▁"},
"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"<s>"}},{},{"SpecialToken":{"id":"</s>"}}]},
"model":{"unk_id":0,"vocab":[["<unk>",0],["<s>",0],["</s>",0],["▁",-2],["x",-3.5],["▁x",-1]]}}`,
	"\x0a\x09\x0a\x05<unk>\x18\x02\x0a\x07\x0a\x03<s>\x18\x03\x0a\x05\x0a\x03▁\x0a\x08\x0a\x01x\x15\x00\x00\x80\xbf\x12\x02\x18\x02\x1a\x02\x20\x00",
}

const fuzzedSettings = `{"eos_token":{"content":"<b>"},"added_tokens_decoder":{"6":{"content":"<c>"}},"chat_template":[{"name":"a","template":"<c>"}]}`

// convertTexts returns the vocabulary file that a tokenizer and its settings become.
func convertTexts(t testing.TB, dir, tokenizer, settings string) ([]byte, error) {
	name := fileSentencePiece
	if strings.HasPrefix(tokenizer, "{") {
		name = fileTokenizer
	}
	defer put(t, filepath.Join(dir, name), []byte(tokenizer))()
	defer put(t, filepath.Join(dir, fileSettings), []byte(settings))()
	keys, err := Convert(dir, 12)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	if err := gguf.Write(&file, keys, nil); err != nil {
		t.Fatal(err)
	}
	return file.Bytes(), nil
}

func put(t testing.TB, path string, data []byte) (remove func()) {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return func() { os.Remove(path) }
}

// FuzzConvert requires that what converts can be written to a file, loads, and passes checkEncoding.
func FuzzConvert(f *testing.F) {
	for _, tokenizer := range fuzzedTokenizers {
		f.Add(tokenizer, "{}")
		f.Add(tokenizer, fuzzedSettings)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, tokenizer, settings string) {
		if file, err := convertTexts(t, dir, tokenizer, settings); err == nil && !checkEncoding(t, dir, file, fuzzedText) {
			t.Fatal("it converts, and does not load")
		}
	})
}

// FuzzEncode changes the bytes of a vocabulary's file, and the text.
func FuzzEncode(f *testing.F) {
	dir := f.TempDir()
	for _, tokenizer := range fuzzedTokenizers {
		file, err := convertTexts(f, dir, tokenizer, fuzzedSettings)
		if err != nil || !checkEncoding(f, dir, file, "") {
			f.Fatalf("%q does not convert and load: %v", tokenizer, err)
		}
		f.Add(file, fuzzedText)
	}
	for _, pre := range preTokenizers {
		s := newSketch()
		s.add("ab", typeNormal)
		s.add("<|a|>", typeControl)
		s.merges, s.keys[keyPre] = []string{"a b"}, strings.Fields(pre.names)[0]
		f.Add([]byte(readFile(f, s.write(f))), "It's 1234 ab,\r\n 世界<|a|>  ")
	}
	f.Fuzz(func(t *testing.T, file []byte, text string) { checkEncoding(t, dir, file, text) })
}

// checkEncoding requires of a vocabulary that loads that it yields only its own tokens, that plain text cannot frame a
// turn, and that no byte is lost where each has a token.
func checkEncoding(t testing.TB, dir string, file []byte, text string) (loads bool) {
	path := filepath.Join(dir, "vocabulary.gguf")
	defer put(t, path, file)()
	f, err := gguf.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	tok, err := Load(f)
	if err != nil {
		return false
	}
	plain := tok.Encode(text, Options{})
	pair, _ := tok.FramePair(plain, plain, 8)
	for _, id := range slices.Concat(plain, pair, tok.EncodeRest(text), tok.Encode(text, Options{AddSpecial: true, ParseSpecial: true})) {
		if id < 0 || int(id) >= tok.Len() {
			t.Fatalf("token %d of %d", id, tok.Len())
		}
	}
	if slices.ContainsFunc(plain, func(id int32) bool { return tok.IsControl(id) && (tok.EndsTurn(id) || id == tok.bos) }) {
		t.Fatalf("the plain text %q gives a framing token: %v", text, plain)
	}
	b, isByteLevel := tok.algorithm.(*byteLevel)
	strips := slices.ContainsFunc(plain, func(id int32) bool { return tok.vocab.is(id, stripsLeft|stripsRight) })
	if got := tok.Decode(plain, true); got != text && isByteLevel && !slices.Contains(b.bytes[:], none) && !tok.nfc && !strips {
		t.Fatalf("%q comes back as %q", text, got)
	}
	return true
}
