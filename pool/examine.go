package pool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"weak"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/pool/internal/system"
)

// facts are the few numbers that the catalog keeps of a file.
type facts struct {
	identity   gguf.Identity
	info       engine.Info
	derived    int64
	taken      engine.Taken     // for which it was placed
	companions string           // the versions of its draft model and adapters
	faults     map[string]error // of its variants, by id
	// blueprint saves a load that follows at once from parsing the header again, and costs a listing nothing.
	blueprint weak.Pointer[engine.Blueprint]
}

var (
	errBeingWritten = errors.New("the file is still being written")
	errUnfilled     = errors.New("the file has its full size but its weights are blank; finish copying or downloading it")
)

// stalledAfter is how long after its last write a file that is still open for writing is judged by its contents.
const stalledAfter = time.Minute

// examine reads a file's header. If the file is to replace a model that works, it is tried by loading it.
func (p *Pool) examine(s Source, identity gguf.Identity, taken engine.Taken, thorough bool) (*facts, error) {
	if time.Since(time.Unix(0, identity.Modified)) < stalledAfter && slices.ContainsFunc(gguf.Parts(s.Path), system.OpenForWriting) {
		return nil, fmt.Errorf("%s: %w", s.Path, errBeingWritten)
	}
	companions := s.companions()
	f, err := gguf.Open(s.Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	b, err := p.runtime.Plan(f, s.Options, taken)
	if err == nil && unfilled(f) {
		err = errUnfilled
	}
	if err == nil && thorough {
		err = p.tryLoading(b, f, s.Options)
	}
	if err != nil {
		if !strings.Contains(err.Error(), s.Path) {
			err = fmt.Errorf("%s: %w", s.Path, err)
		}
		return nil, err
	}
	return &facts{
		identity: f.Identity(), companions: companions, faults: s.checkVariants(b),
		taken: taken, info: b.Info(), derived: derivedBytes(f, s.Options), blueprint: weak.Make(b),
	}, nil
}

// tryLoading loads a model and closes it. It keeps off the devices, whose budgets have no room for a trial.
func (p *Pool) tryLoading(b *engine.Blueprint, f *gguf.File, o engine.Options) (err error) {
	if len(b.Info().Placement.Shares) > 0 {
		if b, err = engine.NewBlueprint(f, o); err != nil {
			return err
		}
	}
	trial, err := p.runtime.LoadWith(b, f, engine.LoadOptions{OnDemand: true})
	if err != nil {
		return err
	}
	return trial.Close()
}

// weights returns what a model's file takes of the host's memory.
func (f *facts) weights(s Source) int64 {
	if s.NoMmap || s.Mlock {
		return f.identity.Size
	}
	return f.info.ResidentBytes
}

// own returns the bytes that a loaded model shares with no other. Its draft model and adapters are among them: those are
// loaded, leased and evicted with it.
func (f *facts) own() int64 { return f.info.ScratchBytes + f.info.DraftBytes + f.info.AdapterBytes }

// derivedBytes bounds the heap that a blueprint will take, which must be charged before its tables are built.
// A tokenizer's tables are about as large as the part of the file that they come from.
func derivedBytes(f *gguf.File, o engine.Options) int64 {
	template, _ := f.Metadata.String("tokenizer.chat_template")
	const perTensor, perTemplateByte = 256, 16
	return f.Bytes*5/4 + int64(perTensor*len(f.Tensors)+perTemplateByte*max(len(template), len(o.ChatTemplate)))
}

// unfilled reports a file that was allocated whole and then filled only in part: its last norm is all zeros, which
// would leave no signal in a real model.
func unfilled(f *gguf.File) bool {
	var last gguf.Tensor
	for _, t := range f.Tensors {
		if strings.HasSuffix(t.Name, "norm.weight") && cmp.Or(cmp.Compare(t.Part, last.Part), cmp.Compare(t.Offset, last.Offset)) > 0 {
			last = t
		}
	}
	file, err := os.Open(gguf.Parts(f.Path)[last.Part]) // not through the mapping, which faults if the file shrinks
	if err != nil {
		return false
	}
	defer file.Close()
	weights := make([]byte, min(last.Size, 4096))
	n, _ := file.ReadAt(weights, last.Offset)
	return n > 0 && bytes.Count(weights, []byte{0}) == n
}
