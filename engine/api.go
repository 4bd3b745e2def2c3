// Package engine runs language models.
package engine

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/hotseat/hotseat/gguf"
)

var errUnbuilt = errors.New("engine: not built yet")

type Runtime struct{}

func NewRuntime(RuntimeOptions) (*Runtime, error) { return nil, errUnbuilt }
func (rt *Runtime) Close()                        {}
func (rt *Runtime) ISA() string                   { return "" }
func (rt *Runtime) Threads() int                  { return 0 }

// Trim frees idle KV pages, oldest first, until bytes are free, and returns how many it freed (and gave to Memory.Release).
func (rt *Runtime) Trim(bytes int64) int64         { return 0 }
func (rt *Runtime) Expire(olderThan time.Duration) {}
func (rt *Runtime) Wake()                          {}

// KV returns the bytes of KV pages that requests hold and that idle in the cache.
func (rt *Runtime) KV() (active, idle int64)                        { return 0, 0 }
func (rt *Runtime) Load(b *Blueprint, f *gguf.File) (*Model, error) { return nil, errUnbuilt }

type Info struct {
	Architecture                         string
	TrainedContext, Context, Vocabulary  int
	Parallel                             int
	WeightBytes, ScratchBytes, PageBytes int64
	PageTokens                           int
}

type Blueprint struct{}

func NewBlueprint(f *gguf.File, o Options) (*Blueprint, error) { return nil, errUnbuilt }
func (b *Blueprint) Info() Info                                { return Info{} }
func (b *Blueprint) Header() *gguf.Header                      { return nil }
func (b *Blueprint) DerivedBytes() int64                       { return 0 }
func (b *Blueprint) WithContext(n int) *Blueprint              { return b }

// A Slot is a request that a model is working on or has queued.
type Slot struct {
	ID                                          int    // the request's number within the runtime
	State                                       string // queued, prefill, decoding or paused
	PromptTokens, CachedTokens, GeneratedTokens int
	Position                                    int // tokens computed so far
}

type Workload struct{ Depth, Prompt, Generate, Streams int }

type Model struct{}

func Open(path string, o Options, r RuntimeOptions) (*Model, error)       { return nil, errUnbuilt }
func (m *Model) Generate(ctx context.Context, r Request) (*Stream, error) { return nil, errUnbuilt }
func (m *Model) Info() Info                                               { return Info{} }
func (m *Model) Runtime() *Runtime                                        { return nil }
func (m *Model) Vocabulary() *Vocabulary                                  { return nil }
func (m *Model) Render(Chat) (string, error)                              { return "", errUnbuilt }

// ChatTemplate returns the Jinja source of the model's chat template, or "" if it has none.
func (m *Model) ChatTemplate() string { return "" }
func (m *Model) Slots() []Slot        { return nil }

// Err returns why the model can serve no more (its file changed under it), or nil.
func (m *Model) Err() error   { return nil }
func (m *Model) Close() error { return nil }
func (m *Model) Evaluate(ctx context.Context, tokens []Token, from int, visit func(pos int, logits []float32)) error {
	return errUnbuilt
}
func (m *Model) Time(ctx context.Context, w Workload) (time.Duration, error) { return 0, errUnbuilt }

type Reply struct {
	Text     string
	Logprobs []TokenLogprob
	Finish   Finish
}

type Stream struct{}

func (s *Stream) Events() iter.Seq2[Event, error] { return nil }
func (s *Stream) Collect() (Reply, error)         { return Reply{}, errUnbuilt }
func (s *Stream) Close()                          {}

type Vocabulary struct{}

func OpenVocabulary(f *gguf.File) (*Vocabulary, error)                            { return nil, errUnbuilt }
func (v *Vocabulary) Tokenize(text string, addSpecial, parseSpecial bool) []Token { return nil }
func (v *Vocabulary) Detokenize([]Token) (string, error)                          { return "", errUnbuilt }
func (v *Vocabulary) Piece(Token) string                                          { return "" }
func (v *Vocabulary) Len() int                                                    { return 0 }
func (v *Vocabulary) BOS() (Token, bool)                                          { return 0, false }
func (v *Vocabulary) EOS() (Token, bool)                                          { return 0, false }
