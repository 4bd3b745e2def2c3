package gguf_test

import (
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

func TestListsOutliveTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lists.gguf")
	err := gguf.WriteFile(path, []gguf.Entry{
		{Key: "flags", Value: slices.Repeat([]bool{true, false}, 31)}, {Key: "sizes", Value: []int32{7, -1}},
		{Key: "long", Value: make([]int32, 1025)}, {Key: "words", Value: []string{"a"}}, {Key: "one", Value: true},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	f, err := gguf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	f.Close()
	for key, want := range map[string][]any{
		"flags": slices.Repeat([]any{true, false}, 31), "sizes": {int32(7), int32(-1)}, "long": nil, "words": nil, "one": nil, "absent": nil,
	} {
		if got, ok := f.Metadata.List(key); !reflect.DeepEqual(got, want) || ok != (want != nil) {
			t.Errorf("%s: got %v, %v; want %v", key, got, ok, want)
		}
	}
}
