package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"
)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// shipped matches what goes into an archive from the clone: the manual, and the example deployments.
var shipped = []string{
	"LICENSE", "README.md", "CHANGELOG.md", "docs/*.md", "docs/*.png", "docs/*.svg",
	"configs/*.yaml", "configs/*.conf", "configs/*.json", "configs/hotseat.s*",
}

// contents returns the files of a target's archive.
func contents(ctx context.Context, t target, program string) ([]file, error) {
	binary, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	packages, err := linkedPackages(ctx, t)
	if err != nil {
		return nil, err
	}
	notices, err := licences(packages)
	if err != nil {
		return nil, err
	}
	files := []file{{t.program(), 0o755, binary}, {"THIRD-PARTY-LICENSES.txt", 0o644, notices}}

	clone := os.DirFS(packages[len(packages)-1].Module.Dir) // the main package is listed last
	for _, pattern := range shipped {
		names, _ := fs.Glob(clone, pattern) // the patterns are well formed
		for _, name := range names {
			data, err := fs.ReadFile(clone, name)
			if err != nil {
				return nil, err
			}
			files = append(files, file{name, 0o644, data})
		}
	}
	return files, nil
}

func tarred(folder string, files []file, modified time.Time) ([]byte, error) {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	w := tar.NewWriter(compressor)
	for _, f := range files {
		header := &tar.Header{Name: path.Join(folder, f.name), Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: modified}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), compressor.Close())
	return out.Bytes(), err
}

func zipped(folder string, files []file, modified time.Time) ([]byte, error) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, f := range files {
		header := &zip.FileHeader{Name: path.Join(folder, f.name), Method: zip.Deflate, Modified: modified}
		header.SetMode(f.mode)
		entry, err := w.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
