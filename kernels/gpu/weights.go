package gpu

import (
	"context"
	"slices"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/hotseat/hotseat/kernels"
	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
	"github.com/hotseat/hotseat/kernels/gpu/internal/shader"
)

const (
	// allocationBytes is within every driver's limit for one allocation. A larger matrix gets one to itself.
	allocationBytes = 1 << 30
	alignment       = 256
)

// weights are the matrices that a program reads on a device.
type weights struct {
	matrices []*matrix
	byData   map[extent[byte]]*matrix // so that tied matrices are there once
	memories []driver.Memory
}

type matrix struct {
	kernels.Matrix
	address shader.Address
}

// An extent identifies a slice.
type extent[T any] struct {
	first *T
	len   int
}

func extentOf[T any](s []T) extent[T] { return extent[T]{unsafe.SliceData(s), len(s)} }

// address returns where a matrix is, once the weights are loaded. Before that, it notes that the matrix is needed.
func (w *weights) address(m kernels.Matrix) shader.Address {
	known := w.byData[extentOf(m.Data)]
	if known == nil {
		known = &matrix{Matrix: m}
		w.matrices, w.byData[extentOf(m.Data)] = append(w.matrices, known), known
	}
	return known.address
}

func (w *weights) bytes() (total int64) {
	for _, m := range w.matrices {
		total += int64(m.room())
	}
	return total
}

func (m *matrix) room() int { return roundUp(len(m.Data), alignment) }

// load puts the weights within the device's reach.
func (w *weights) load(d *Device) error {
	pending := slices.DeleteFunc(slices.Clone(w.matrices), func(m *matrix) bool { return d.info.Unified && w.share(d, m) })
	uploads, failed := errgroup.WithContext(context.Background())
	uploads.SetLimit(chunks)
	for len(pending) > 0 && failed.Err() == nil {
		count, bytes := 1, pending[0].room()
		for ; count < len(pending) && bytes+pending[count].room() <= allocationBytes; count++ {
			bytes += pending[count].room()
		}
		memory, err := d.card.Allocate(bytes)
		if err != nil {
			uploads.Go(func() error { return err })
			break
		}
		w.memories = append(w.memories, memory)
		offset := 0
		for _, m := range pending[:count] {
			m.address = shader.Address(memory.Address()) + shader.Address(offset)
			at := offset
			for part := range slices.Chunk(m.Data, chunkBytes) {
				to := at
				uploads.Go(func() error { return d.staging.upload(memory, to, part) })
				at += len(part)
			}
			offset += m.room()
		}
		pending = pending[count:]
	}
	return uploads.Wait()
}

// share lets a device read a matrix from the mapping itself, and reports whether it can.
func (w *weights) share(d *Device, m *matrix) bool {
	if uintptr(unsafe.Pointer(unsafe.SliceData(m.Data)))%16 != 0 {
		return false
	}
	memory, err := d.card.Import(m.Data)
	if err == nil {
		w.memories, m.address = append(w.memories, memory), shader.Address(memory.Address())
	}
	return err == nil
}

func (w *weights) free() {
	for _, memory := range w.memories {
		memory.Free()
	}
	w.memories = nil
}
