// Package oracle holds only tests. They convert checkpoints, run them through the engine's public API, and compare the
// results with those of transformers and llama.cpp.
package oracle
