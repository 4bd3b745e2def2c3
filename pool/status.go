package pool

import (
	"time"

	"github.com/hotseat/hotseat/engine"
)

// The values of [ModelStatus.State].
const (
	Unloaded = "unloaded"
	Loading  = "loading"
	Loaded   = "loaded"
)

// A ModelStatus describes one model of the catalog.
type ModelStatus struct {
	ID      string
	Aliases []string
	Path    string
	State   string // Unloaded, Loading or Loaded
	Pinned  bool

	Info     engine.Info // zero if the file cannot be served
	Context  int         // as served
	Size     int64       // of the file
	Modified time.Time   // of the file
	Memory   int64       // what it takes of the budget when loaded, without KV
	LastUsed time.Time   // zero if it holds no memory

	Active int           // requests that hold a lease
	Queued int           // requests that wait for it to be loaded
	Slots  []engine.Slot // of a loaded model

	// Err says why the file at Path cannot be served. If State is Loaded, its last good version still is.
	Err error
}

// A Status describes a pool's memory and work. Sizes are in bytes.
type Status struct {
	Budget, Used, Peak            int64
	Weights, Scratch, Derived, KV int64 // the parts of Used; Derived is headers, tokenizers and templates

	Loaded, ModelsMax int
	Active, Queued    int
	Loads, Evictions  int64 // since the start

	ISA     string
	Threads int
}
