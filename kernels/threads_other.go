//go:build !linux && !darwin

package kernels

func usableCores() int { return 0 }
