package quantize

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/arch"
	"github.com/hotseat/hotseat/engine/internal/recipe"
	"github.com/hotseat/hotseat/gguf"
)

const embedding = "token_embd.weight"

// An Override gives a type to the matrices in whose names a pattern is found.
type Override struct {
	Pattern *regexp.Regexp
	Type    gguf.Type
}

// A Step is a tensor of the input, and what becomes of it. If To is its own type, it is copied.
type Step struct {
	gguf.Tensor
	To    gguf.Type
	Bytes int64 // in the result

	importance []float32
}

// Calibrated reports whether the importance matrix has an entry for the tensor.
func (s Step) Calibrated() bool { return s.importance != nil }

func (j *Job) plan() error {
	f := j.input
	architecture, _ := f.Metadata.String("general.architecture")
	layers, ok := f.Metadata.Int(architecture + ".block_count")
	if !ok || len(f.Tensors) == 0 {
		return errors.New("it holds no model: name the F16, BF16 or F32 file of one")
	}
	tensors := make([]arch.Tensor, len(f.Tensors))
	for i, t := range f.Tensors {
		tensors[i] = arch.Tensor{Name: t.Name, Shape: t.Shape}
	}
	for i, mixed := range j.mix.Types(tensors, layers) {
		s := Step{Tensor: f.Tensors[i], To: f.Tensors[i].Type}
		if recipe.Quantizable(tensors[i]) {
			if err := j.choose(&s, mixed); err != nil {
				return err
			}
		}
		s.Bytes = int64(s.To.RowBytes(int(s.Elements())))
		j.Steps = append(j.Steps, s)
	}
	if j.imatrix != nil && !slices.ContainsFunc(j.Steps, Step.Calibrated) {
		return fmt.Errorf("%s has none of its tensors; use the importance matrix of this model", j.imatrix.path)
	}
	return nil
}

func (j *Job) choose(s *Step, mixed gguf.Type) (err error) {
	o := j.options
	switch i := slices.IndexFunc(o.Overrides, func(x Override) bool { return x.Pattern.MatchString(s.Name) }); {
	case o.LeaveOutput && s.Name == "output.weight":
	case i >= 0 && !o.Overrides[i].Type.Quantizable():
		return fmt.Errorf("cannot write %s as %v: give it the main type of one of the mixes, such as q4_k or q8_0", s.Name, o.Overrides[i].Type)
	case i >= 0:
		s.To = recipe.Fitting(o.Overrides[i].Type, s.Shape[0])
	case s.Type == gguf.MXFP4 && !o.Requantize: // a model is trained in this type, so there is no finer original
	default:
		s.To = mixed
	}
	switch {
	case s.To == s.Type:
	case !s.Type.Supported():
		return fmt.Errorf("tensor %.80q has type %v, which cannot be read: start from the model's F16 or BF16 file", s.Name, s.Type)
	case s.Type.BlockLen() > 1 && s.To.BlockLen() > 1 && !o.Requantize:
		return fmt.Errorf("tensor %.80q is %v already, and quantising twice loses more: start from the model's F16 or BF16 file, or give --allow-requantize",
			s.Name, s.Type)
	}
	s.importance, err = j.imatrix.of(s.Tensor)
	return err
}
