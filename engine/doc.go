// Package engine runs language models: it turns a [Request] into a stream of [Event] values.
//
// [Open] is all that a program with one model needs. Several models share a [Runtime], which owns the worker team, the
// KV pages and the prefix cache: describe each file with [NewBlueprint], and start it with [Runtime.Load].
//
// The same request with the same seed gives the same bits, alone or among others, cached or cold, on any number of
// threads. All methods are safe for concurrent use, except that a [Stream] has one reader.
//
// A request passes through three goroutines. The caller's renders and tokenizes it. The runtime's loop batches it with
// the others, one step at a time, and hands over tokens without ever waiting. The reader's turns those into text.
package engine
