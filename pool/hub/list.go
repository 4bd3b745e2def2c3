package hub

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hotseat/hotseat/gguf"
)

// List returns, by name, the models that were pulled and the GGUF models that other tools put in the cache.
// A damaged record hides only its own models: the rest are returned with the error.
func (c *Client) List() ([]Model, error) {
	c, err := c.settled()
	if err != nil {
		return nil, err
	}
	dirs, failure := os.ReadDir(c.modelsDir())
	if errors.Is(failure, fs.ErrNotExist) {
		failure = nil
	}
	var models []Model
	taken := map[string]bool{} // paths and lower-case names
	add := func(m Model) {
		if taken[m.Path] || taken[strings.ToLower(m.Name)] {
			return
		}
		m.Aliases = slices.DeleteFunc(m.Aliases, func(alias string) bool { return taken[strings.ToLower(alias)] })
		taken[m.Path], taken[strings.ToLower(m.Name)] = true, true
		for _, alias := range m.Aliases {
			taken[strings.ToLower(alias)] = true
		}
		models = append(models, m)
	}
	for _, dir := range dirs {
		if dir.Type().IsRegular() {
			continue
		}
		r, err := readRecord(filepath.Join(c.modelsDir(), dir.Name()))
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		for _, e := range r.Models {
			if m, ok := r.model(e); ok {
				add(m)
			}
		}
	}
	for _, repo := range c.cachedRepos() {
		o, byFile := c.cachedModels(repo)
		for _, file := range o {
			add(byFile[file])
		}
	}
	slices.SortFunc(models, func(a, b Model) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return models, failure
}

// cachedModels finds a repository's GGUF models in the cache, whoever fetched them. A split one needs all its parts.
func (c *Client) cachedModels(repo string) (offer, map[string]Model) {
	var files []string
	paths := map[string]string{}
	for _, l := range c.snapshots(repo) {
		for _, file := range l.offer() {
			if paths[file] == "" && !slices.ContainsFunc(gguf.Parts(file), func(part string) bool { return !l.has(part) }) {
				files, paths[file] = append(files, file), c.folder(repo).snapshot(l.commit, file)
			}
		}
	}
	o := offerOf(files)
	byFile := map[string]Model{}
	for _, file := range o {
		label := o.label(file)
		if m, ok := describe(repo, label, paths[file], label == firstChoice); ok {
			m.Foreign = true
			byFile[file] = m
		}
	}
	return slices.DeleteFunc(o, func(file string) bool { return byFile[file].Path == "" }), byFile
}

// spellings returns the names under which the cache has a repository: tools save it as their user typed it.
func (c *Client) spellings(repo string) []string {
	return slices.DeleteFunc(c.cachedRepos(), func(cached string) bool { return !strings.EqualFold(cached, repo) })
}

func describe(repo, quant, path string, isDefault bool) (Model, bool) {
	identity, err := gguf.Identify(path)
	if err != nil {
		return Model{}, false
	}
	m := Model{Name: repo + ":" + quant, Quant: quant, Path: path, Size: identity.Size, Modified: time.Unix(0, identity.Modified)}
	if isDefault {
		m.Aliases = []string{repo}
	}
	return m, true
}

// named makes the form without a quant, or the one with it, the Name. The other is the alias.
func (m Model) named(bare bool) Model {
	if len(m.Aliases) == 1 && bare == strings.Contains(m.Name, ":") {
		m.Name, m.Aliases = m.Aliases[0], []string{m.Name}
	}
	return m
}
