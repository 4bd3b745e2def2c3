package enginetest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/arch"
	"github.com/hotseat/hotseat/gguf"
)

// A Script describes a model that gives one reply, whatever the prompt.
//
// Piece i is the token 256+i, which no text is tokenized to: a prompt takes one token for each byte or control token.
// The scripted token's logit is 50 and all others are 0, so the usual sampling settings leave the reply as it is.
// Tokenizers know the usual ends of a turn by their spelling, so a piece such as "<|im_end|>" ends the reply.
type Script struct {
	Pieces   []string // the reply, token by token. A piece is raw bytes: it may be part of a character, and may repeat
	Loop     bool     // start again after the last piece, where the turn would end
	Context  int      // 4096 if zero
	Template string   // the chat template's Jinja source; ChatML if empty
}

const (
	mostPieces    = 4096 // the file grows as the square
	scriptedLogit = 50
	headSize      = 32
)

// WriteScripted writes a model that follows a script.
//
// Its layer is all zeros, so the logits depend on the last token alone. That token's embedding is one-hot, with the
// number of pieces said so far as the hot element, and the output matrix maps each element to the next piece.
func WriteScripted(path string, o Script) error {
	if err := o.validate(); err != nil {
		return fmt.Errorf("write a scripted model: %w", err)
	}
	heads := len(o.Pieces)/headSize + 1
	shape := Shape{
		Width: heads * headSize, Layers: 1, Heads: heads, KVHeads: 1, FeedForward: headSize,
		Vocabulary: fixedTokens + len(o.Pieces), Context: cmp.Or(o.Context, 4096),
	}
	params, tensors, err := shape.model()
	if err != nil {
		return fmt.Errorf("write a scripted model: %w", err)
	}
	sources := make([]gguf.TensorSource, len(tensors))
	for i, t := range tensors {
		sources[i] = gguf.TensorSource{Name: t.Name, Type: gguf.F32, Shape: t.Shape, Write: func(w io.Writer) error {
			values := o.weights(t, shape)
			data := make([]byte, gguf.F32.RowBytes(len(values)))
			gguf.F32.Encode(data, values)
			_, err := w.Write(data)
			return err
		}}
	}
	return gguf.WriteFile(path, slices.Concat(
		params.Metadata(),
		[]gguf.Entry{{Key: "general.name", Value: "scripted"}},
		vocabulary{words: o.Pieces, splitter: "gpt-2", template: o.Template}.metadata(),
	), sources)
}

func (o Script) validate() error {
	switch {
	case len(o.Pieces) > mostPieces:
		return fmt.Errorf("the script has %d pieces, and the most is %d: use Loop for a long reply", len(o.Pieces), mostPieces)
	case slices.Contains(o.Pieces, ""):
		return errors.New("a piece is empty")
	case o.Loop && len(o.Pieces) == 0:
		return errors.New("there are no pieces to loop over")
	}
	return nil
}

func (o Script) weights(t arch.Tensor, s Shape) []float32 {
	const firstPiece = 256
	if len(t.Shape) == 1 {
		return slices.Repeat([]float32{1}, s.Width)
	}
	values := make([]float32, t.Shape[0]*t.Shape[1])
	hot := float32(math.Sqrt(float64(s.Width))) // the value that the norm leaves as it is
	switch t.Name {
	case "token_embd.weight":
		for token := range s.Vocabulary {
			said := 0
			if piece := token - firstPiece; piece >= 0 && piece < len(o.Pieces) {
				said = piece + 1
			}
			values[token*s.Width+said] = hot
		}
	case "output.weight":
		last := s.Vocabulary - 1
		if o.Loop {
			last = firstPiece
		}
		for said := range o.Pieces {
			values[(firstPiece+said)*s.Width+said] = scriptedLogit / hot
		}
		values[last*s.Width+len(o.Pieces)] = scriptedLogit / hot
	}
	return values
}
