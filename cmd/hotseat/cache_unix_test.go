//go:build unix

package main_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestTheCacheFolderOutlivesTheProcess(t *testing.T) {
	u := newUser(t)
	u.random("m.gguf", "q8_0")
	ask := func(s *server, letter string) (choices string, cached int) {
		_, body := s.call("/v1/completions", fmt.Sprintf(`{"prompt":%q,"max_tokens":4,"seed":1,"logprobs":2}`, strings.Repeat(letter, 100)))
		reply := decode[struct {
			Choices json.RawMessage
			Timings struct {
				Cached int `json:"cache_n"`
			}
		}](t, body)
		contains(t, string(reply.Choices), "token_logprobs")
		return string(reply.Choices), reply.Timings.Cached
	}
	entries := func(dir string) int {
		paths, err := filepath.Glob(u.path(dir + "/hotseat-kv/*/*.kv"))
		must(t, err)
		return len(paths)
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		dir := signal.String()
		s := u.serve("m.gguf", "--cache-dir", dir)
		cold, _ := ask(s, "#")
		if signal == syscall.SIGKILL {
			eventually(t, "the pages are saved", func() bool { return entries(dir) == 4 })
		}
		s.signal(signal)
		s.wait()
		warm, cached := ask(u.serve("m.gguf", "--cache-dir", dir), "#")
		equal(t, "tokens cached", cached, 99)
		equal(t, "reply", warm, cold)
	}

	s := u.serve("m.gguf", "--cache-dir", "small", "--cache-dir-size", "200KiB") // six pages of 32 KiB
	for _, letter := range []string{"#", "%", "&"} {
		ask(s, letter)
	}
	s.signal(syscall.SIGTERM)
	equal(t, "exit status", s.wait(), 0)
	equal(t, "entries within the size", entries("small"), 6)
}
