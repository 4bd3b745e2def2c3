package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A listedPackage is an entry of go list. Those of the standard library have a Root and no Module.
type listedPackage struct {
	ImportPath, Dir, Root string
	Module                *module
}

type module struct {
	Path, Version, Dir string
	Main               bool
}

func linkedPackages(ctx context.Context, t target) (packages []listedPackage, err error) {
	out, err := t.goCommand(ctx, "list", "-deps", "-json=ImportPath,Dir,Root,Module", mainPackage)
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var p listedPackage
		err = decoder.Decode(&p)
		packages = append(packages, p)
	}
	return packages, err
}

// A work is something of other people's that is linked into the program.
type work struct {
	name, dir string
	deep      bool // licences in its subfolders count too
	optional  bool // it is a package of ours, which has a licence file only if it holds others' data
}

func worksOf(packages []listedPackage) []work {
	var works []work
	for _, p := range packages {
		switch {
		case strings.HasPrefix(p.ImportPath, "vendor/"): // a part of Go, whose Root is wrongly that of a module
		case p.Module == nil:
			works = append(works, work{name: "Go", dir: p.Root})
		case p.Module.Main:
			works = append(works, work{name: p.ImportPath, dir: p.Dir, optional: true})
		default:
			works = append(works, work{name: p.Module.Path + "@" + p.Module.Version, dir: p.Module.Dir, deep: true})
		}
	}
	slices.SortFunc(works, func(a, b work) int { return strings.Compare(a.name, b.name) })
	return slices.Compact(works)
}

var licenceName = regexp.MustCompile(`^([A-Z]+-)?((UN)?LICEN[CS]E|COPYING|COPYRIGHT|NOTICE|PATENTS)([-_]\w+)*(\.md|\.txt)?$`)

func (w work) licenceFiles() (names []string, err error) {
	err = fs.WalkDir(os.DirFS(w.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (!w.deep || entry.Name() == "testdata"):
			return fs.SkipDir
		case !entry.IsDir() && licenceName.MatchString(entry.Name()):
			names = append(names, name)
		}
		return nil
	})
	if err == nil && names == nil && !w.optional {
		err = fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", w.name, w.dir)
	}
	return names, err
}

const preamble = `hotseat's own licence is in the file LICENSE. The program also holds the works below, under these terms.
The source of each module is at its path, and "go mod download PATH@VERSION" fetches it.
`

// licences returns the terms of all that the packages come from. A text that several works share is given once.
func licences(packages []listedPackage) ([]byte, error) {
	var texts []string
	holders := map[string][]string{}
	for _, w := range worksOf(packages) {
		names, err := w.licenceFiles()
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			data, err := os.ReadFile(filepath.Join(w.dir, name))
			if err != nil {
				return nil, err
			}
			text := string(data)
			if holders[text] == nil {
				texts = append(texts, text)
			}
			holders[text] = append(holders[text], w.name+": "+name)
		}
	}
	out, rule := []byte(preamble), strings.Repeat("=", 100)
	for _, text := range texts {
		out = fmt.Appendf(out, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, strings.Join(holders[text], "\n"), strings.TrimRight(text, "\n"))
	}
	return out, nil
}
