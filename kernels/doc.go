// Package kernels does a model's arithmetic.
//
// A model is a [Program]: a flat list of coarse ops over a fixed set of buffers. [CPU.Compile] turns it into an
// [Executor], whose Step runs one ragged [Batch] and allocates nothing. Weights are read where they lie, in the file's
// own layout.
//
// For one build, instruction set and KV type, a row's logits depend only on its sequence's tokens: not on what else is
// in the batch, on how the sequence was cut into steps, or on the number of threads.
package kernels
