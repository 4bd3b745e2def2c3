package simd

import "github.com/klauspost/cpuid/v2"

func accelerated() (sets []*Set) {
	if !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C) {
		return nil
	}
	sets = append(sets, newAVX2())
	if cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL, cpuid.AVX512VNNI) {
		sets = append(sets, newAVX512())
	}
	return sets
}
