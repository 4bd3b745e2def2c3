package quantize

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *gguf.File {
	t.Helper()
	f, err := gguf.Open(path)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func tensor(name string, typ gguf.Type, values []float32, shape ...int) gguf.TensorSource {
	return gguf.TensorSource{Name: name, Type: typ, Shape: shape, Write: func(w io.Writer) error {
		data := make([]byte, typ.RowBytes(len(values)))
		if typ.Encodable() {
			typ.Encode(data, values)
		}
		_, err := w.Write(data)
		return err
	}}
}

func noise(name string, shape ...int) gguf.TensorSource {
	rng, values := rand.New(rand.NewPCG(uint64(len(name)), 1)), make([]float32, gguf.Tensor{Shape: shape}.Elements())
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return tensor(name, gguf.F32, values, shape...)
}

var madeUp = []gguf.Entry{
	{Key: "general.architecture", Value: "made-up"}, {Key: "made-up.block_count", Value: uint32(1)},
	{Key: "general.file_type", Value: uint32(0)}, {Key: "words", Value: []string{"a", "é"}},
}

func save(t *testing.T, metadata []gguf.Entry, tensors ...gguf.TensorSource) string {
	path := filepath.Join(t.TempDir(), "file.gguf")
	check(t, gguf.WriteFile(path, metadata, tensors))
	return path
}

func run(ctx context.Context, in, out string, o Options) error {
	job, err := Plan(in, o)
	if err != nil {
		return err
	}
	defer job.Close()
	return job.Write(ctx, out)
}

func quantized(t *testing.T, in string, o Options) *gguf.File {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out.gguf")
	check(t, run(t.Context(), in, out, o))
	return open(t, out)
}

func values(f *gguf.File, name string) []float32 {
	t, _ := f.Tensor(name)
	all := make([]float32, t.Elements())
	t.Type.Decode(all, f.Data(t))
	return all
}

func TestOptions(t *testing.T) {
	in := save(t, madeUp,
		noise("token_embd.weight", 256, 4), noise("output.weight", 256, 4), noise("blk.0.attn_v.weight", 256, 4),
		tensor("blk.0.ffn_up_exps.weight", gguf.MXFP4, make([]float32, 256*4), 256, 2, 2),
		noise("blk.0.ffn_up_exps.bias", 256, 2), noise("blk.0.ssm_conv1d.weight", 256, 4), noise("blk.0.ssm_out.weight", 96, 4),
	)
	overrides := []Override{{regexp.MustCompile("ssm|_v"), gguf.Q5_K}, {regexp.MustCompile("attn|embd"), gguf.BF16}}
	for want, o := range map[string]Options{
		"Q4_K Q6_K Q6_K MXFP4 F32 F32 Q5_0": {},
		"Q4_K Q4_K Q4_K MXFP4 F32 F32 Q5_0": {Pure: true},
		"Q4_K F32 Q6_K Q4_K F32 F32 Q5_0":   {LeaveOutput: true, Requantize: true},
		"BF16 Q6_K Q5_K MXFP4 F32 F32 Q5_1": {Overrides: overrides},
	} {
		var done, total int64
		o.Type, o.Progress = "Q4_K_M", func(d, of int64) { done, total = d, of }
		f := quantized(t, in, o)
		var types []string
		var size int64
		for _, tensor := range f.Tensors {
			types, size = append(types, tensor.Type.String()), size+tensor.Size
		}
		if got := strings.Join(types, " "); got != want || done != size || total != size {
			t.Errorf("got %s, and %d of %d bytes; want %s, and %d", got, done, total, want, size)
		}
		words, _ := f.Strings("words")
		if fileType, _ := f.Metadata.Int("general.file_type"); fileType != 15 || words.Len() != 2 || words.At(1) != "é" {
			t.Errorf("the metadata is %v", f.Metadata)
		}
	}
}

const experts = "blk.0.ffn_down_exps.weight"

// dat returns an importance matrix in the older format.
func dat(name string, importance []float32) []byte {
	var b bytes.Buffer
	for _, field := range []any{int32(1), int32(len(name)), []byte(name), int32(3), int32(len(importance)), importance, int32(7), int32(5), []byte("/a/bc")} {
		_ = binary.Write(&b, binary.LittleEndian, field)
	}
	return b.Bytes()
}

func saveBytes(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "imatrix.dat")
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestEachExpertHasItsOwnImportance(t *testing.T) {
	const cols, rows = 256, 700 // so that a chunk holds rows of two experts
	in := save(t, madeUp, noise(experts, cols, rows, 3))
	importance := make([]float32, 3*cols) // the last expert was never chosen
	for i := range 2 * cols {
		if importance[i] = 1; i%16 == i/cols {
			importance[i] = 1000
		}
	}
	modern := save(t, nil, tensor(experts+".in_sum2", gguf.F32, importance, cols, 3), tensor(experts+".counts", gguf.F32, []float32{1, 1, 0}, 1, 3))
	calibrated := quantized(t, in, Options{Type: "Q4_K_S", Pure: true, Imatrix: modern, Threads: 1})
	older := quantized(t, in, Options{Type: "Q4_K_S", Pure: true, Imatrix: saveBytes(t, dat(experts, importance)), Threads: 5})
	if !slices.Equal(values(calibrated, experts), values(older, experts)) {
		t.Error("the two formats, or the numbers of threads, give different weights")
	}
	if dataset, _ := older.Metadata.String("quantize.imatrix.dataset"); dataset != "bc" {
		t.Errorf("the dataset is %q", dataset)
	}

	want := values(open(t, in), experts)
	loss := func(f *gguf.File, expert, column int) (sum float64) {
		for i, x := range values(f, experts)[expert*rows*cols:][:rows*cols] {
			if i%16 == column {
				sum += math.Pow(float64(x-want[expert*rows*cols+i]), 2)
			}
		}
		return sum
	}
	plain := quantized(t, in, Options{Type: "Q4_K_S", Pure: true})
	for expert := range 3 {
		for column := range 2 {
			ratio := loss(calibrated, expert, column) / loss(plain, expert, column)
			if stressed := expert == column; stressed != (ratio < 0.5) || expert == 2 && !(ratio < 1.01) {
				t.Errorf("expert %d, column %d: calibration multiplies the error by %.2f", expert, column, ratio)
			}
		}
	}
}

func TestFailuresLeaveTheOutput(t *testing.T) {
	good, ones := save(t, madeUp, noise(experts, 256, 2, 2)), slices.Repeat([]float32{1}, 512)
	holding := func(x float32) string {
		return save(t, madeUp, tensor(experts, gguf.F32, append(ones[1:512:512], x), 256, 2))
	}
	out := saveBytes(t, []byte("mine"))
	if err := run(t.Context(), good, out, Options{Type: "Q4_0"}); err == nil || !strings.Contains(err.Error(), "is not a GGUF file") {
		t.Errorf("another file as the output: %v", err)
	}
	out = save(t, madeUp)
	before := open(t, out).Identity()
	for _, c := range []struct{ says, in, imatrix string }{
		{"holds the weight NaN", holding(float32(math.NaN())), ""},
		{"too large for Q4_0", holding(1e6), ""},
		{"holds no model", save(t, nil, noise(experts, 256, 2)), ""},
		{"is Q8_0 already", save(t, madeUp, tensor(experts, gguf.Q8_0, ones, 256, 2)), ""},
		{"another kind of file", good, good},
		{"another kind of file", good, saveBytes(t, []byte("some calibration text"))},
		{"cut off", good, saveBytes(t, dat(experts, ones)[:900])},
		{"which needs 512", good, saveBytes(t, dat(experts, ones[:256]))},
		{"none of its tensors", good, saveBytes(t, dat("other", ones))},
		{"negative or not finite", good, saveBytes(t, dat(experts, []float32{-1}))},
	} {
		if err := run(t.Context(), c.in, out, Options{Type: "Q4_0", Imatrix: c.imatrix}); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("want %q, got %v", c.says, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	two := save(t, madeUp, noise("a.weight", 256, 2), noise("b.weight", 256, 2))
	if err := run(ctx, two, out, Options{Type: "Q4_0", Progress: func(int64, int64) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("interrupted: %v", err)
	}
	left, _ := os.ReadDir(filepath.Dir(out))
	if after, _ := gguf.Identify(out); after != before || len(left) != 1 {
		t.Errorf("the output changed, or its folder holds %v", left)
	}
}
