package devices

import (
	"fmt"
	"sync/atomic"
)

// A Device is an open GPU, with the account of its memory.
type Device struct {
	Backend
	// Loaded and KV are the bytes that the engine has taken for weights and scratch, and for pages.
	Loaded, KV atomic.Int64

	capacity atomic.Int64
	failure  atomic.Pointer[error]
}

// Capacity returns the most that the engine may take.
func (d *Device) Capacity() int64 { return d.capacity.Load() }

// Err returns why the device is no longer used, or nil.
func (d *Device) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Fingerprint spells all about the device that could affect a result's bits.
func (d *Device) Fingerprint() string {
	info := d.Info()
	return fmt.Sprintln(info.Description, info.Driver, info.UUID, d.Kernels())
}

// room returns what the device could give the engine now, counting what it has given.
func (d *Device) room() (int64, error) {
	// The margin is for what the engine does not count: code, recordings, and the unused ends of allocations.
	const mostMargin = 512 << 20
	free, err := d.FreeMemory()
	return max(free+d.Loaded.Load()+d.KV.Load()-min(d.Info().Memory/8, mostMargin), 0), err
}
