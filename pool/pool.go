// Package pool serves many models from a memory budget that holds a few of them.
package pool

import (
	"context"
	"time"

	"github.com/hotseat/hotseat/engine"
)

// A Pool is a catalog of models and the memory that they share.
type Pool struct{}

// A Lease keeps a model loaded until it is released.
type Lease struct{}

// New returns once the pinned and preloaded models are loaded.
func New(Config) (*Pool, error)                                 { return nil, ErrClosed }
func (p *Pool) Reload([]Source) error                           { return ErrClosed }
func (p *Pool) Close() error                                    { return nil }
func (p *Pool) Acquire(context.Context, string) (*Lease, error) { return nil, ErrClosed }
func (p *Pool) Resolve(string) (ModelStatus, error)             { return ModelStatus{}, ErrClosed }
func (p *Pool) Models() []ModelStatus                           { return nil }
func (p *Pool) Load(context.Context, string) error              { return ErrClosed }
func (p *Pool) Unload(context.Context, string) error            { return ErrClosed }
func (p *Pool) Status() Status                                  { return Status{} }
func (p *Pool) Health() error                                   { return ErrClosed }
func (l *Lease) Model() *engine.Model                           { return nil }
func (l *Lease) ID() string                                     { return "" }
func (l *Lease) QueueTime() time.Duration                       { return 0 }
func (l *Lease) LoadTime() time.Duration                        { return 0 }
func (l *Lease) Release()                                       {}
