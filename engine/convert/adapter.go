package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/arch"
	"github.com/hotseat/hotseat/engine/internal/encode"
	"github.com/hotseat/hotseat/engine/internal/lora"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/safetensors"
)

// Adapter converts the LoRA adapter that PEFT saved in dir, given the config.json of the model that it was trained on.
// The type is f16 (if empty), bf16 or f32. The file appears whole or not at all.
func Adapter(ctx context.Context, dir string, baseConfig []byte, outfile string, o Options) error {
	if err := adapter(ctx, dir, baseConfig, outfile, o); err != nil {
		return fmt.Errorf("convert %s: %w", cmp.Or(o.Name, dir), err)
	}
	return nil
}

func adapter(ctx context.Context, dir string, baseConfig []byte, outfile string, o Options) error {
	typ, err := gguf.ParseType(cmp.Or(o.Type, "f16"))
	if err != nil || !typ.Supported() || typ.BlockLen() > 1 {
		return fmt.Errorf("cannot write an adapter in type %.40q: use f16, bf16 or f32", o.Type)
	}
	config, err := readPEFT(dir)
	if err == nil {
		err = encode.CheckReplaceable(outfile)
	}
	if err != nil {
		return err
	}
	base, err := newConversion(baseConfig, arch.NoPooling)
	if err != nil {
		return fmt.Errorf("the base model: %w", err)
	}
	checkpoint, err := safetensors.OpenFile(filepath.Join(dir, adapterWeightsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("there is no " + adapterWeightsFile + ": load the adapter in PEFT and call save_pretrained")
	} else if err != nil {
		return err
	}
	defer checkpoint.Close()
	w := &writer{checkpoint: checkpoint, headDim: base.HeadDim, out: encode.NewWriter(0, o.Progress)}
	tensors, err := w.planAdapter(ctx, base, config, typ)
	if err != nil {
		return err
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	return gguf.WriteFile(outfile, append(
		lora.Metadata(base.Architecture, float32(config.alpha(config.Alpha, config.Rank))),
		gguf.Entry{Key: "general.name", Value: cmp.Or(o.Name, filepath.Base(absolute))},
	), tensors)
}

// A pair is the names of an update's A and B in the checkpoint.
type pair struct{ a, b string }

var halfName = regexp.MustCompile(`^base_model\.model\.(.+)\.lora_(?:([AB])\.weight|embedding_([AB]))$`)

// findPairs returns the updates by the names of the weights that they change.
func findPairs(names []string) (map[string]pair, error) {
	pairs := map[string]pair{}
	for _, name := range names {
		half := halfName.FindStringSubmatch(name)
		switch {
		case strings.HasSuffix(name, ".base_layer.weight"): // PEFT saves a copy of an embedding that it adapts
		case half == nil:
			return nil, fmt.Errorf("tensor %.100q is not half of a LoRA update, and adapters that replace or add weights are not supported: %s", name, mergeInstead)
		case half[2]+half[3] == "A":
			pairs[half[1]+".weight"] = pair{name, pairs[half[1]+".weight"].b}
		default:
			pairs[half[1]+".weight"] = pair{pairs[half[1]+".weight"].a, name}
		}
	}
	return pairs, nil
}

func (w *writer) planAdapter(ctx context.Context, base *arch.Conversion, config peftConfig, typ gguf.Type) ([]gguf.TensorSource, error) {
	pairs, err := findPairs(w.checkpoint.Names())
	if err != nil {
		return nil, err
	}
	rules, err := base.AdapterRules(slices.Collect(maps.Keys(pairs)))
	if err != nil {
		return nil, err
	}
	if len(rules) == 0 {
		return nil, errors.New("the adapter changes nothing of the model that reads and writes text")
	}
	var tensors []gguf.TensorSource
	for _, rule := range rules {
		halves, err := w.halves(rule, pairs[rule.Sources[0]], config)
		if err != nil {
			return nil, err
		}
		for i := range halves {
			matrices, err := w.bind(&halves[i])
			if err != nil {
				return nil, err
			}
			tensors = append(tensors, w.tensor(ctx, matrices, typ))
		}
	}
	return tensors, nil
}

// halves turns the rule for a matrix into those for its update. What reorders the matrix's outputs reorders B's rows,
// and what reorders its inputs reorders A's columns.
func (w *writer) halves(rule arch.Rule, p pair, config peftConfig) ([]arch.Rule, error) {
	module := strings.TrimSuffix(rule.Sources[0], ".weight")
	saved, _ := w.checkpoint.Tensor(p.a)
	if len(saved.Shape) != 2 || saved.Shape[0] < 1 || p.b == "" {
		return nil, fmt.Errorf("the update to %.100q is incomplete: download the adapter again", module)
	}
	rank, cols, rows := saved.Shape[0], rule.Shape[0], rule.Shape[1]
	a := arch.Rule{Tensor: arch.Tensor{Name: rule.Name + lora.SuffixA, Shape: []int{cols, rank}}, Sources: []string{p.a}, Columns: rule.Columns}
	b := rule
	b.Name, b.Shape, b.Sources, b.Columns = rule.Name+lora.SuffixB, []int{rank, rows}, []string{p.b}, nil
	if b.Layout == arch.Transposed { // PEFT's halves lie one way, however the matrix does
		b.Layout = arch.Plain
	}
	if rule.Name == lora.Embedding {
		a.Shape, a.Layout, b.Shape = []int{rank, rows}, arch.Transposed, []int{rank, cols}
	}
	// The file has one alpha, so a module that has another carries the difference in its weights.
	alpha, err := config.moduleAlpha(module, rank)
	factor := float32(alpha / config.alpha(config.Alpha, config.Rank))
	b.Change = func(x float32) float32 { return x * factor }
	return []arch.Rule{a, b}, err
}
