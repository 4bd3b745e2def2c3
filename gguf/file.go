// Package gguf reads, validates, maps and writes GGUF model files, versions 2 and 3, and describes the block types
// their tensors are stored in. It does not know what any tensor is for.
//
// Files come from strangers: every count, size and offset is checked before it is used.
package gguf

import (
	"fmt"
	"os"

	"github.com/hotseat/hotseat/gguf/internal/mapped"
)

// Identity tells one version of one file from all others. Compare identities with ==.
type Identity = mapped.Identity

// Identify returns the identity of the file that path now names, following links.
func Identify(path string) (Identity, error) { return mapped.Identify(path) }

// File is an open model file. Its methods are safe for concurrent use.
type File struct {
	*Header
	Path string

	contents *mapped.File
}

// OpenOptions changes how [OpenWith] opens a file.
type OpenOptions struct {
	// NoMmap reads the whole file into private memory, off the Go heap, instead of mapping it.
	NoMmap bool
	// Known is a header from an earlier open. If the file is still the same, it becomes the File's Header unparsed.
	Known *Header
}

// Open maps a file, read-only and shared, and validates it. It touches only the header.
func Open(path string) (*File, error) { return OpenWith(path, OpenOptions{}) }

// OpenWith is [Open] with options.
func OpenWith(path string, o OpenOptions) (*File, error) {
	// Opening a named pipe would block, so look first.
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s: %w", path, notGGUF("a folder", "name a .gguf file in it, or run `hotseat convert` if it holds safetensors"))
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: %w", path, notGGUF("a pipe or a device", "save the model to disk first"))
	}
	contents, err := mapped.Open(path, o.NoMmap)
	if err != nil {
		return nil, err
	}
	f := &File{Header: o.Known, Path: path, contents: contents}
	if o.Known != nil && o.Known.identity == contents.Identity() {
		return f, nil
	}
	err = contents.Read(func(data []byte) (err error) {
		f.Header, err = parse(data)
		return err
	})
	if err != nil {
		contents.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.identity = contents.Identity()
	return f, nil
}

// Data returns a tensor's bytes, in place. They must not be written, nor read after Close.
func (f *File) Data(t Tensor) []byte {
	return f.contents.Bytes()[t.Offset : t.Offset+t.Size : t.Offset+t.Size]
}

// Size returns the file's length in bytes when it was opened.
func (f *File) Size() int64 { return f.identity.Size }

// Changed returns an [ErrChanged] if the file has been truncated or overwritten in place, at the cost of one fstat.
// Deleting it or renaming another file over it leaves the open file intact, and nothing alters a NoMmap copy.
func (f *File) Changed() error {
	if err := f.contents.Changed(); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return nil
}

// Populate pages the whole file in, which is much cheaper than a fault for every few pages. It is meant to run on a
// goroutine of its own while the weights are already in use; Close stops it.
func (f *File) Populate() { f.contents.Populate() }

// Lock keeps the file in RAM until Close.
func (f *File) Lock() error {
	if err := f.contents.Lock(); err != nil {
		return fmt.Errorf("lock %s in RAM: %w; raise the limit on locked memory (ulimit -l) or leave out --mlock", f.Path, err)
	}
	return nil
}

// Close releases the file. The Header stays valid. Calling it again does nothing.
func (f *File) Close() error { return f.contents.Close() }
