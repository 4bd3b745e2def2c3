//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
)

// nvrtc is NVIDIA's compiler as a library. Unlike nvcc, it needs no headers and no host compiler.
var nvrtc struct {
	create           func(program *uintptr, text, name string, headers int32, texts, names uintptr) int32
	compile          func(program uintptr, options int32, list **byte) int32
	logSize, ptxSize func(program uintptr, size *uint64) int32
	log, ptx         func(program uintptr, dst *byte) int32
	destroy          func(program *uintptr) int32
}

var loadNVRTC = sync.OnceValue(func() error {
	library, err := purego.Dlopen(filepath.Join(tools, "lib", "libnvrtc.so.12"), purego.RTLD_NOW)
	if err != nil {
		return err
	}
	for name, function := range map[string]any{
		"nvrtcCreateProgram": &nvrtc.create, "nvrtcCompileProgram": &nvrtc.compile, "nvrtcDestroyProgram": &nvrtc.destroy,
		"nvrtcGetProgramLogSize": &nvrtc.logSize, "nvrtcGetProgramLog": &nvrtc.log, "nvrtcGetPTXSize": &nvrtc.ptxSize, "nvrtcGetPTX": &nvrtc.ptx,
	} {
		purego.RegisterLibFunc(function, library, name)
	}
	return nil
})

var (
	remark  = regexp.MustCompile(`(?m)^\s*(//.*|\.pragma "used_bytes_mask.*)?\n`) // the hint needs a later version
	version = regexp.MustCompile(`(?m)^\.version .*$`)
	// Each of these costs a kernel much of its speed, and C++ makes them without a word.
	slow = regexp.MustCompile(`\.f64|\.func|\.local`)
)

func compilePTX(target driver.Target, text string) ([]byte, error) {
	if err := loadNVRTC(); err != nil {
		return nil, err
	}
	var program uintptr
	if nvrtc.create(&program, text, "kernel", 0, 0, 0) != 0 {
		return nil, errors.New("NVRTC could not start")
	}
	defer nvrtc.destroy(&program)
	var options []*byte
	for _, option := range []string{"-arch=" + strings.Replace(string(target), "sm", "compute", 1), "-std=c++20", "-default-device", "-prec-div=false", "-ftz=true"} {
		options = append(options, &append([]byte(option), 0)[0])
	}
	read := func(size func(uintptr, *uint64) int32, get func(uintptr, *byte) int32) []byte {
		var n uint64
		size(program, &n)
		data := make([]byte, n+1)
		get(program, &data[0])
		return bytes.TrimRight(data, "\x00")
	}
	if nvrtc.compile(program, int32(len(options)), &options[0]) != 0 {
		return nil, errors.New(string(read(nvrtc.logSize, nvrtc.log)))
	}
	ptx := remark.ReplaceAll(read(nvrtc.ptxSize, nvrtc.ptx), nil)
	if found := slow.Find(ptx); found != nil {
		return nil, fmt.Errorf("the PTX has %s: look for a literal with no f, a function that was not inlined, or an array indexed at run time", found)
	}
	// A driver refuses versions newer than itself, and the kernels use nothing that came after CUDA 12.0.
	return version.ReplaceAll(ptx, []byte(".version 8.0")), nil
}
