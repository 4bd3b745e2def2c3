package safetensors

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/testenv"
)

func file(header string, dataBytes int) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + strings.Repeat("\x01", dataBytes)
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, contents := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func open(t *testing.T, dir string) *Checkpoint {
	c, err := OpenDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

const (
	tensorA = `"a":{"dtype":"F16","shape":[2,3],"data_offsets":[0,12]}`
	tensorB = `"b":{"dtype":"F32","shape":[],"data_offsets":[0,4]}`
)

func TestReadsWhatTheLibraryWrites(t *testing.T) {
	const script = `import sys, numpy as np, safetensors.numpy as st
st.save_file({"half": np.arange(6, dtype="f2").reshape(2, 3), "single": np.arange(6, dtype="f4").reshape(2, 3),
              "mask": np.ones(3, bool), "empty": np.ones((0, 2), "f4")}, sys.argv[1], {"format": "pt"})`
	dir := t.TempDir()
	if out, err := exec.Command(testenv.Oracle(t, "python"), "-c", script, filepath.Join(dir, SingleFile)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c := open(t, dir)
	if mask, _ := c.Tensor("mask"); mask.Type.Supported() || mask.DType != "BOOL" || len(c.Names()) != 4 {
		t.Errorf("%+v among %v", mask, c.Names())
	}
	for _, name := range []string{"half", "single"} {
		tensor, _ := c.Tensor(name)
		values := make([]float32, 6)
		tensor.Type.Decode(values, tensor.Data)
		if !slices.Equal(tensor.Shape, []int{2, 3}) || !slices.Equal(values, []float32{0, 1, 2, 3, 4, 5}) {
			t.Errorf("%s: %v of shape %v", name, values, tensor.Shape)
		}
	}
}

func TestShards(t *testing.T) {
	c := open(t, folder(t, map[string]string{
		IndexFile: "\uFEFF{\"weight_map\": {\"a\": \"1\", \"b\": \"2\"}}\r\n",
		"1":       file("{"+tensorA+"}  ", 12), "2": file("{"+tensorB+"}", 4),
	}))
	if b, _ := c.Tensor("b"); !slices.Equal(c.Names(), []string{"a", "b"}) || string(b.Data) != "\x01\x01\x01\x01" {
		t.Errorf("%+v among %v", b, c.Names())
	}
}

func TestBadFolders(t *testing.T) {
	single := func(contents string) map[string]string { return map[string]string{SingleFile: contents} }
	tensor := func(shape, offsets string) map[string]string {
		return single(file(`{"a":{"dtype":"BF16","shape":`+shape+`,"data_offsets":`+offsets+`}}`, 8))
	}
	sharded := func(weightMap string) map[string]string {
		return map[string]string{IndexFile: `{"weight_map":` + weightMap + `}`, "1": file("{"+tensorA+"}", 12), "2": file("{"+tensorA+"}", 12)}
	}
	for _, c := range []struct {
		files map[string]string
		says  string
	}{
		{nil, "has neither"},
		{single("version https://git-lfs.github.com/spec/v1"), "git lfs pull"},
		{single("<!doctype html>\n<html>"), "not a safetensors file"},
		{single(file("{"+tensorA, 12)), "damaged"},
		{single(file("{"+tensorA+","+tensorB+"}", 16)), "overlaps"},
		{single(file("{"+tensorA+`,"a":{"dtype":"U8","shape":[1],"data_offsets":[12,13]}}`, 13)), "twice"},
		{tensor("[3]", "[0,8]"), "take 6"},
		{tensor("[-2,-2]", "[0,8]"), "negative"},
		{tensor("[4294967296,4294967296]", "[0,0]"), "too large"},
		{tensor("[4]", "[-8,0]"), "not a range"},
		{tensor("[4]", "[8]"), "not a range"},
		{tensor("[4]", "[9223372036854775799,9223372036854775807]"), "not a range"},
		{sharded(`{}`), "no weight_map"},
		{sharded(`{"a":"../1"}`), "outside its folder"},
		{sharded(`{"a":"3"}`), "lacks the shard"},
		{sharded(`{"a":"1","b":"1"}`), `"b" is not in`},
		{sharded(`{"a":"1","b":"2"}`), "twice"},
	} {
		if _, err := OpenDir(folder(t, c.files)); err == nil || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "\n") {
			t.Errorf("want %q, got %v", c.says, err)
		}
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	data := []byte(file("{"+tensorA+"}", 12))
	for n := range data {
		if err := parse(data[:n:n], map[string]Tensor{}); !errors.Is(err, gguf.ErrTruncated) {
			t.Fatalf("%d bytes: %v", n, err)
		}
	}
}

func TestGuardCatchesTruncation(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be truncated")
	}
	dir := folder(t, map[string]string{SingleFile: file("{"+tensorA+"}", 12)})
	c := open(t, dir)
	a, _ := c.Tensor("a")
	read := func() error {
		a.Type.Decode(make([]float32, 6), a.Data)
		return nil
	}
	if err := errors.Join(c.Guard(read), os.Truncate(filepath.Join(dir, SingleFile), 0)); err != nil {
		t.Fatal(err)
	}
	if err := c.Guard(read); !errors.Is(err, gguf.ErrChanged) {
		t.Errorf("got %v", err)
	}
}
