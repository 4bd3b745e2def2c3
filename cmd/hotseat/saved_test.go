package main_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool/hub/hubtest"
)

// asPowerShellSaves gives text every mark that a file can have and still be read: UTF-16, a byte-order mark and CRLF.
func asPowerShellSaves(text string) string {
	saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	return saved
}

// newWindowsUser keeps its files in ~/Mes modèles [1], and no shell expands the ~ for it.
func newWindowsUser(t *testing.T) (u *user, save func(name, text string), at func(name string) string) {
	const folder = "Mes modèles [1]/"
	u = newUser(t)
	u.env = append(u.env, "HOME="+u.path("home"), "USERPROFILE="+u.path("home"))
	must(t, os.MkdirAll(u.path("home/"+folder), 0o700))
	save = func(name, text string) {
		if filepath.Ext(name) != ".safetensors" && !strings.EqualFold(filepath.Ext(name), ".gguf") {
			text = asPowerShellSaves(text)
		}
		u.save("home/"+folder+name, text)
	}
	return u, save, func(name string) string { return "~/" + folder + name }
}

func TestSavedCheckpointsConvertToTheSameBytes(t *testing.T) {
	t.Parallel()
	u, save, at := newWindowsUser(t)
	files := hubtest.Checkpoint(2)
	files["generation_config.json"] = []byte("{\n\"temperature\": 0.5\n}\n\n")
	files["chat_template.jinja"] = []byte("{% for m in messages %}\né {{ m.content }}\n{% endfor %}")
	for name, data := range files {
		u.save("model/"+name, string(data))
		save("model/"+name, string(data))
	}
	save("OUT.GGUF", "a download that was cut short")
	u.run(words("convert model -o f16.gguf --outtype f16")...)
	u.run(words("quantize f16.gguf q8.gguf Q8_0")...)
	u.run("convert", at("model"), "--outfile="+at("OUT.GGUF"), "--outtype", "F16")
	written := strings.TrimSpace(u.run("quantize", at("OUT.GGUF"), at("Q8.GGUF"), "q8_0"))
	got, err := os.ReadFile(written)
	must(t, err)
	equal(t, "the results are the same", string(got) == u.read("q8.gguf"), true)

	u.save("model/chat_template.jinja", "{{ x }}\ncaf\xe9")
	u.fails(words("convert model"), "chat_template.jinja", "line 2 is not UTF-8")
}

func TestSavedSettingsAndPromptsGiveTheSameReply(t *testing.T) {
	t.Parallel()
	u, save, at := newWindowsUser(t)
	u.random("m.gguf", "q8_0")
	save("m.GGUF", u.read("m.gguf"))
	for name, text := range map[string]string{
		"c.yaml":  "\nchat-template-file: t.jinja\n\nn-predict: 12\ntemp: 0\nmemory: 1 GiB\n",
		"t.jinja": "{% for m in messages %}é\n{{ m.content }}\n{% endfor %}\n",
		"p.txt":   strings.Repeat("un café\n\ndeux\n", 4),
		"g.gbnf":  "root ::= word+\n\nword ::= [a-zé] \" \"\n",
		"s.json":  "{\n\"enum\": [\"é\", \"è\"]\n}\n\n",
	} {
		u.save(name, text)
		save(name, text)
	}
	for _, line := range []string{
		"run m.GGUF --config c.yaml -f p.txt --grammar-file g.gbnf",
		"run m.GGUF --config c.yaml -f p.txt --json-schema-file s.json",
		"perplexity -m m.GGUF -f p.txt -c 8",
	} {
		args := words(line)
		for i, arg := range args {
			if strings.Contains(arg, ".") {
				args[i] = at(arg)
			}
		}
		want := u.run(words(strings.Replace(line, ".GGUF", ".gguf", 1))...)
		if got := u.run(args...); got != want || len(want) < 3 {
			t.Errorf("%s gave %q, want %q", line, got, want)
		}
	}
}

func TestSavedKeysAndRecordingsDriveALoadTest(t *testing.T) {
	t.Parallel()
	u, save, at := newWindowsUser(t)
	u.script("m.gguf", enginetest.Script{Pieces: []string{"on "}, Loop: true})
	save("key.txt", "# staging\n\nsesame \n")
	save("r.jsonl", "\n"+strings.Repeat(`{"prompt": "é", "max_tokens": 2}`+"\n\n", 3))
	s := u.serve("m.gguf", "--api-key-file", at("key.txt"))
	u.run("loadtest", "--url", s.url, "--api-key", "@"+at("key.txt"), "--replay", at("r.jsonl"), "--json", at("out.json"), "--require", "errors<=0")
	report := u.read("home" + at("out.json")[1:])
	equal(t, "requests", decode[struct{ Runs []struct{ Requests int } }](t, report).Runs[0].Requests, 3)

	u.save("clean.json", report)
	save("out.json", report)
	equal(t, "the comparison", u.run("loadtest", "--compare", at("out.json")), u.run(words("loadtest --compare clean.json")...))

	u.save("latin.jsonl", "{\"prompt\": \"tea\"}\n{\"prompt\": \"caf\xe9\"}\n")
	u.fails([]string{"loadtest", "--url", s.url, "--replay", "latin.jsonl"}, "latin.jsonl: line 2 is not UTF-8")
}
