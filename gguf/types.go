package gguf

import (
	"fmt"
	"math"
	"strings"
)

// Type is how a tensor's values are stored: in blocks of a fixed number of values and bytes. The ids are ggml's.
type Type uint32

// The types that can be decoded and encoded.
const (
	F32  Type = 0
	F16  Type = 1
	Q4_0 Type = 2
	Q8_0 Type = 8
	Q4_K Type = 12
	Q6_K Type = 14
	BF16 Type = 30
)

type blockType struct {
	name          string
	values, bytes int
	decode        func(dst []float32, src []byte)
	encode        func(dst []byte, src []float32)
}

// blockTypes describes every type of ggml's. The gaps are ids that it has retired.
var blockTypes = [...]blockType{
	F32:  {"F32", 1, 4, decodeF32, encodeF32},
	F16:  {"F16", 1, 2, decodeF16, encodeF16},
	BF16: {"BF16", 1, 2, decodeBF16, encodeBF16},
	Q4_0: {"Q4_0", smallBlock, q4Bytes, decodeQ4, encodeQ4},
	Q8_0: {"Q8_0", smallBlock, q8Bytes, decodeQ8, encodeQ8},
	Q4_K: {"Q4_K", superBlock, q4kBytes, decodeQ4K, encodeQ4K},
	Q6_K: {"Q6_K", superBlock, q6kBytes, decodeQ6K, encodeQ6K},

	3:  {name: "Q4_1", values: 32, bytes: 20},
	6:  {name: "Q5_0", values: 32, bytes: 22},
	7:  {name: "Q5_1", values: 32, bytes: 24},
	9:  {name: "Q8_1", values: 32, bytes: 36},
	10: {name: "Q2_K", values: 256, bytes: 84},
	11: {name: "Q3_K", values: 256, bytes: 110},
	13: {name: "Q5_K", values: 256, bytes: 176},
	15: {name: "Q8_K", values: 256, bytes: 292},
	16: {name: "IQ2_XXS", values: 256, bytes: 66},
	17: {name: "IQ2_XS", values: 256, bytes: 74},
	18: {name: "IQ3_XXS", values: 256, bytes: 98},
	19: {name: "IQ1_S", values: 256, bytes: 50},
	20: {name: "IQ4_NL", values: 32, bytes: 18},
	21: {name: "IQ3_S", values: 256, bytes: 110},
	22: {name: "IQ2_S", values: 256, bytes: 82},
	23: {name: "IQ4_XS", values: 256, bytes: 136},
	24: {name: "I8", values: 1, bytes: 1},
	25: {name: "I16", values: 1, bytes: 2},
	26: {name: "I32", values: 1, bytes: 4},
	27: {name: "I64", values: 1, bytes: 8},
	28: {name: "F64", values: 1, bytes: 8},
	29: {name: "IQ1_M", values: 256, bytes: 56},
	34: {name: "TQ1_0", values: 256, bytes: 54},
	35: {name: "TQ2_0", values: 256, bytes: 66},
	39: {name: "MXFP4", values: 32, bytes: 17},
	40: {name: "NVFP4", values: 64, bytes: 36},
	41: {name: "Q1_0", values: 128, bytes: 18},
	42: {name: "Q2_0", values: 64, bytes: 18},
	43: {name: "F8_E4M3", values: 1, bytes: 1},
}

// ParseType finds a type by its name, in either case. The type may be one that is not [Type.Supported].
func ParseType(name string) (Type, error) {
	var supported []string
	for id, b := range &blockTypes {
		if b.name != "" && strings.EqualFold(b.name, name) {
			return Type(id), nil
		}
		if b.decode != nil {
			supported = append(supported, b.name)
		}
	}
	return 0, fmt.Errorf("unknown tensor type %q; use one of %s", name, strings.Join(supported, ", "))
}

func (t Type) known() bool { return int(t) < len(blockTypes) && blockTypes[t].name != "" }

// Supported reports whether Decode and Encode work for the type.
func (t Type) Supported() bool { return t.known() && blockTypes[t].decode != nil }

func (t Type) String() string {
	if !t.known() {
		return fmt.Sprintf("type %d", uint32(t))
	}
	return blockTypes[t].name
}

// BlockLen returns the number of values in a block.
func (t Type) BlockLen() int { return blockTypes[t].values }

// BlockBytes returns the size of a block.
func (t Type) BlockBytes() int { return blockTypes[t].bytes }

// RowBytes returns the size of cols values, which must be whole blocks.
func (t Type) RowBytes(cols int) int { return cols / t.BlockLen() * t.BlockBytes() }

// TensorBytes returns the size of a tensor whose rows have shape[0] values, or why there can be no such tensor.
func (t Type) TensorBytes(shape []int) (int64, error) {
	if !t.known() {
		return 0, fmt.Errorf("%v is unknown", t)
	}
	if len(shape) == 0 || len(shape) > maxDimensions {
		return 0, fmt.Errorf("shape %v does not have 1 to %d dimensions", shape, maxDimensions)
	}
	const maxElements = math.MaxInt64 >> 8 // leaves room to multiply by a value's size and add offsets
	elements := 1
	for _, d := range shape {
		if d < 1 || d > maxElements/elements {
			return 0, fmt.Errorf("shape %v is empty or too large", shape)
		}
		elements *= d
	}
	if shape[0]%t.BlockLen() != 0 {
		return 0, fmt.Errorf("a row of %d values is not whole %v blocks of %d", shape[0], t, t.BlockLen())
	}
	return int64(t.RowBytes(elements)), nil
}

// Decode fills dst, which must be whole blocks, from the start of src. The type must be supported.
func (t Type) Decode(dst []float32, src []byte) {
	blockTypes[t].decode(dst, src[:t.wholeBlocks(len(dst))])
}

// Encode stores src, which must be whole blocks, at the start of dst. The type must be supported.
func (t Type) Encode(dst []byte, src []float32) {
	blockTypes[t].encode(dst[:t.wholeBlocks(len(src))], src)
}

func (t Type) wholeBlocks(values int) (bytes int) {
	if !t.Supported() || values%t.BlockLen() != 0 {
		panic(fmt.Sprintf("gguf: cannot convert %d values of %v", values, t))
	}
	return t.RowBytes(values)
}
