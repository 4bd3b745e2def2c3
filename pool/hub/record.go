package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/internal/wholefile"
)

const recordVersion = 1

// record is what hotseat has pulled from one repository. It is replaced atomically, so only changing it takes a lock.
type record struct {
	Version int      `json:"version"`
	Models  []*entry `json:"models"`
	// Owned has the files that hotseat put in the cache, with their modification times in seconds since 1970.
	// A file with another time was put there since by another tool.
	Owned map[string]int64 `json:"owned"`

	dir string // holds the record and the converted files
}

// entry is one model. It is recorded before its download begins, so that one that never finished can be removed too.
type entry struct {
	Repo    string `json:"repo"`
	Quant   string `json:"quant"`
	Default bool   `json:"default,omitempty"` // the name without a quant means this model
	Bare    bool   `json:"bare,omitempty"`    // and it was first pulled by that name

	Folder folder       `json:"folder"`
	Commit string       `json:"commit"`
	Files  []remoteFile `json:"files"` // the GGUF file or its parts, or all that the conversion reads

	Converted bool  `json:"converted,omitempty"`
	NoGGUF    bool  `json:"no_gguf,omitempty"` // the repository has none, so any other quant is converted from Files too
	Size      int64 `json:"size,omitempty"`    // of the model's file, once that is complete
}

// modelsDir has a folder for each repository, in lower case because the hub ignores case.
func (c *Client) modelsDir() string { return filepath.Join(c.Home, "models") }

func (c *Client) recordDir(repo string) string {
	return filepath.Join(c.modelsDir(), strings.ToLower(strings.ReplaceAll(repo, "/", "--")))
}

func (c *Client) recordLock(repo string) string {
	return filepath.Join(c.Home, "locks", filepath.Base(c.recordDir(repo))+".lock")
}

func (r *record) path() string { return filepath.Join(r.dir, "record.json") }

// readRecord returns an empty record if there is none.
func readRecord(dir string) (*record, error) {
	r := &record{Version: recordVersion, dir: dir}
	data, err := os.ReadFile(r.path())
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, r)
	if r.Version > recordVersion {
		return nil, fmt.Errorf("%s was written by a newer hotseat; update this one", r.path())
	}
	for _, e := range r.Models {
		if e == nil || len(e.Files) == 0 {
			err = errors.New("a model has no files")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); delete it and pull the model again", r.path(), err)
	}
	return r, nil
}

func (r *record) save() error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(r.path(), data)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	err := wholefile.Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// place renames a finished file into the cache. It records the file as ours first, so a crash cannot orphan it.
func (r *record) place(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if r.Owned == nil {
		r.Owned = map[string]int64{}
	}
	r.Owned[to] = info.ModTime().Unix()
	if err := r.save(); err != nil {
		return err
	}
	return wholefile.Rename(from, to)
}

func (r *record) owns(path string) bool {
	modified, recorded := r.Owned[path]
	info, err := os.Lstat(path)
	return recorded && err == nil && info.ModTime().Unix() == modified
}

// find returns the entry that a quant means, or the default for none.
func (r *record) find(quant string) *entry {
	var downloads offer
	byFile := map[string]*entry{}
	for _, e := range r.Models {
		if quant == "" && e.Default || strings.EqualFold(e.Quant, quant) {
			return e
		}
		// A file that shares its quant with another goes by its name alone.
		if file := e.Files[0].Path; !e.Converted && (hasQuant(file, e.Quant) || isNamed(file, quant)) {
			downloads, byFile[file] = append(downloads, file), e
		}
	}
	if quant == "" {
		return nil
	}
	return byFile[downloads.choose(quant)]
}

// file returns the path of an entry's GGUF file.
func (r *record) file(e *entry) string {
	if e.Converted {
		return filepath.Join(r.dir, url.QueryEscape(path.Base(e.Repo)+"-"+e.Quant)+".gguf")
	}
	return e.Folder.snapshot(e.Commit, e.Files[0].Path)
}

// model describes an entry, if there is one and its file is complete.
func (r *record) model(e *entry) (Model, bool) {
	if e == nil || e.Size == 0 {
		return Model{}, false
	}
	m, ok := describe(e.Repo, e.Quant, r.file(e), e.Default)
	m.Foreign = !e.Converted && !slices.ContainsFunc(gguf.Parts(m.Path), r.owns)
	return m.named(e.Bare), ok && m.Size == e.Size
}
