//go:build !amd64

package sample

func skip(logits []float32, bar float32) (n int, sum float32) { return skipPortable(logits, bar) }
