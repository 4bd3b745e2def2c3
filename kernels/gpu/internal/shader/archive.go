package shader

import (
	"archive/tar"
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
)

//go:embed compiled
var compiled embed.FS

// Targets lists those that the kernels are compiled for.
var Targets = []driver.Target{driver.SM75, driver.SM80, driver.SM90A, driver.Vulkan, driver.VulkanMatrix}

// An Archive has the kernels of one target, by name. They are compressed as one, since they have much in common.
type Archive map[string]Compiled

// Compiled is PTX or SPIR-V, and the [Digest] of the text that it came from.
type Compiled struct {
	Binary []byte
	Digest string
}

// Path returns where a target's archive lies, from this package's folder.
func Path(target driver.Target) string { return fmt.Sprintf("compiled/%s.tar.zst", target) }

// Unpack returns a target's kernels.
func Unpack(target driver.Target) (Archive, error) {
	file, err := compiled.Open(Path(target))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadArchive(file)
}

// ReadArchive reads what [Archive.Pack] wrote.
func ReadArchive(r io.Reader) (Archive, error) {
	inflated, err := zstd.NewReader(r)
	if err != nil {
		return nil, err
	}
	defer inflated.Close()
	archive, entries := Archive{}, tar.NewReader(inflated)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return archive, nil
		} else if err != nil {
			return nil, err
		}
		binary := make([]byte, header.Size)
		if _, err := io.ReadFull(entries, binary); err != nil {
			return nil, err
		}
		name, digest, _ := strings.Cut(header.Name, ".")
		archive[name] = Compiled{binary, digest}
	}
}

// Pack returns the archive as a file.
func (a Archive) Pack() ([]byte, error) {
	var file bytes.Buffer
	deflated, err := zstd.NewWriter(&file, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return nil, err
	}
	entries := tar.NewWriter(deflated)
	for _, name := range slices.Sorted(maps.Keys(a)) {
		header := tar.Header{Name: name + "." + a[name].Digest, Size: int64(len(a[name].Binary)), Mode: 0o644}
		if err := entries.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := entries.Write(a[name].Binary); err != nil {
			return nil, err
		}
	}
	err = errors.Join(entries.Close(), deflated.Close())
	return file.Bytes(), err
}
