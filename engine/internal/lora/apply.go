package lora

import (
	"unsafe"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels"
)

// Apply puts in the program the updates of adapters that have passed [Base.Check]. They point into the files. A nil
// file holds its place and adds nothing.
func (b *Base) Apply(adapters []*gguf.File) {
	b.program.Adapt(func(weights kernels.Matrix, embedding bool) (updates []kernels.Update) {
		target, first, ok := b.locate(weights, embedding)
		for i, f := range adapters {
			if !ok || f == nil {
				continue
			}
			u, touches := update(f, target.Name)
			if !touches {
				continue
			}
			if !embedding { // the map may be a part of its tensor, as Q is of a joint QKV
				rowBytes := u.B.Type.RowBytes(u.B.Cols)
				u.B.Rows, u.B.Data = weights.Rows, u.B.Data[first*rowBytes:][:weights.Rows*rowBytes]
			}
			if updates == nil {
				updates = make([]kernels.Update, len(adapters))
			}
			updates[i] = u
		}
		return updates
	})
}

// locate finds the tensor that some weights are rows of, and the first of those rows. Going by where they lie in the
// mapping spares the architectures from knowing of adapters.
func (b *Base) locate(weights kernels.Matrix, embedding bool) (t gguf.Tensor, first int, ok bool) {
	t, ok = b.file.Tensor(weights.Name)
	if !ok || len(t.Shape) > 2 || embedding && t.Name != Embedding {
		return t, 0, false
	}
	address := func(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
	offset := address(weights.Data) - address(b.file.Data(t))
	if t.Name == Embedding && !embedding {
		t.Name = Output
	}
	return t, int(offset) / t.Type.RowBytes(t.Shape[0]), offset < uintptr(t.Size)
}

func update(f *gguf.File, target string) (kernels.Update, bool) {
	a, ok := f.Tensor(target + SuffixA)
	if !ok {
		return kernels.Update{}, false
	}
	b, _ := f.Tensor(target + SuffixB)
	u := kernels.Update{A: matrix(f, a), B: matrix(f, b), Scale: 1}
	if alpha, _ := f.Metadata.Float(alphaKey); alpha != 0 {
		u.Scale = float32(alpha) / float32(u.B.Cols)
	}
	return u, true
}

// matrix decodes a quantised tensor to the heap, since updates multiply floats. Such adapters are rare.
func matrix(f *gguf.File, t gguf.Tensor) kernels.Matrix {
	size := dimensions(t)
	m := kernels.Matrix{Type: t.Type, Rows: size[1], Cols: size[0], Data: f.Data(t)}
	if t.Type.BlockLen() > 1 {
		values := make([]float32, t.Elements())
		t.Type.Decode(values, m.Data)
		m.Type, m.Data = gguf.F32, make([]byte, gguf.F32.RowBytes(len(values)))
		gguf.F32.Encode(m.Data, values)
	}
	return m
}
