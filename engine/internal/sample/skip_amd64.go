package sample

// skip is [skipPortable] in SSE, which every amd64 processor has.
//
//go:noescape
func skip(logits []float32, bar float32) (n int, sum float32)
