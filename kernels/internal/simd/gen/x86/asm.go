package x86

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

// An operand is a register, a memory reference or an immediate, as Go's assembler spells it.
type operand = string

// A unit collects one target's assembly file.
type unit struct {
	*target
	text, data, declarations strings.Builder
	constants                map[string]operand
}

// A function is one routine under construction.
type function struct {
	*unit
	body   strings.Builder
	inUse  []bool // vector registers
	frame  int    // bytes of spill space
	labels int
}

// spillBase points at the frame's spill space, aligned for vectors.
const spillBase = "R15"

// define writes a function whose Go signature is given and whose arguments take argBytes, and returns its name.
func (u *unit) define(name, signature string, argBytes int, body func(f *function)) string {
	name += u.suffix
	f := &function{unit: u, inUse: make([]bool, u.registers)}
	body(f)
	fmt.Fprintf(&u.declarations, "\n//go:noescape\nfunc %s%s\n", name, signature)
	if f.frame == 0 {
		fmt.Fprintf(&u.text, "\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", name, argBytes)
	} else {
		fmt.Fprintf(&u.text, "\nTEXT ·%s(SB), $%d-%d\n\tLEAQ 63(SP), %s\n\tANDQ $-64, %[4]s\n", name, f.frame+64, argBytes, spillBase)
	}
	u.text.WriteString(f.body.String() + "\tVZEROUPPER\n\tRET\n")
	return name
}

// emit writes an instruction. Go's assembler puts the destination last, and so a memory operand first.
func (f *function) emit(mnemonic string, operands ...operand) {
	fmt.Fprintf(&f.body, "\t%s\n", strings.TrimSpace(mnemonic+" "+strings.Join(operands, ", ")))
}

func (f *function) newLabel() string {
	f.labels++
	return fmt.Sprintf("l%d", f.labels)
}

func (f *function) place(label string) { fmt.Fprintf(&f.body, "\n%s:\n", label) }

// repeat runs body as many times as a register says, which is at least once.
func (f *function) repeat(counter operand, body func()) {
	top := f.newLabel()
	f.place(top)
	body()
	f.emit("DECQ", counter)
	f.emit("JNZ", top)
}

// while runs body, at least once, until a pointer reaches an end.
func (f *function) while(pointer, end operand, body func()) {
	top := f.newLabel()
	f.place(top)
	body()
	f.emit("CMPQ", pointer, end)
	f.emit("JB", top)
}

// unless runs body if the last comparison does not take the jump.
func (f *function) unless(jump string, body func()) {
	end := f.newLabel()
	f.emit(jump, end)
	body()
	f.place(end)
}

// vector takes a free vector register.
func (f *function) vector() operand {
	i := slices.Index(f.inUse, false)
	if i < 0 {
		panic("out of vector registers after:\n" + f.body.String())
	}
	f.inUse[i] = true
	return fmt.Sprintf("%c%d", map[int]rune{8: 'Y', 16: 'Z'}[f.lanes], i)
}

func (f *function) vectors(n int) []operand {
	return spec.Collect(n, func(int) operand { return f.vector() })
}

func (f *function) freeRegisters() (n int) {
	for _, inUse := range f.inUse {
		if !inUse {
			n++
		}
	}
	return n
}

// free gives registers back, and passes over operands that are in memory.
func (f *function) free(operands ...operand) {
	for _, o := range operands {
		if !inMemory(o) {
			f.inUse[number(o)] = false
		}
	}
}

func number(register operand) int {
	n, err := strconv.Atoi(register[1:])
	if err != nil {
		panic("not a vector register: " + register)
	}
	return n
}

// slot takes a vector's worth of spill space.
func (f *function) slot() operand {
	f.frame += f.vectorBytes()
	return at(f.frame-f.vectorBytes(), spillBase)
}

func (t *target) vectorBytes() int { return 4 * t.lanes }

// pattern returns a constant vector in which the given words repeat.
func (u *unit) pattern(words ...uint32) operand {
	words = slices.Repeat(words, u.lanes/len(words))
	key := fmt.Sprint(words)
	if u.constants[key] == "" {
		name := fmt.Sprintf("constant%d<>", len(u.constants))
		u.data.WriteString("\n")
		for i := 0; i < len(words); i += 2 {
			fmt.Fprintf(&u.data, "DATA %s+%d(SB)/8, $0x%08x%08x\n", name, 4*i, words[i+1], words[i])
		}
		fmt.Fprintf(&u.data, "GLOBL %s(SB), RODATA|NOPTR, $%d\n", name, 4*len(words))
		u.constants[key] = name + "(SB)"
	}
	return u.constants[key]
}

func (u *unit) floats(value float64) operand { return u.pattern(math.Float32bits(float32(value))) }
func (u *unit) bytes(value byte) operand     { return u.pattern(0x01010101 * uint32(value)) }

func imm(n int) operand                   { return fmt.Sprintf("$%d", n) }
func at(offset int, base operand) operand { return fmt.Sprintf("%d(%s)", offset, base) }
func inMemory(o operand) bool             { return strings.HasSuffix(o, ")") }
func xmm(register operand) operand        { return "X" + register[1:] }
func ymm(register operand) operand        { return "Y" + register[1:] }
