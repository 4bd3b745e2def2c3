package pool

import (
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/hotseat/hotseat/pool/internal/policy"
)

// state returns the policy's view of the pool. Like most of this file, it needs p.mu.
func (p *Pool) state() *policy.State {
	active, idle := p.hostKV()
	return &policy.State{
		Limits: policy.Limits{
			Budget: p.config.Memory, ModelsMax: p.config.ModelsMax, Patience: p.config.Patience, IdleTimeout: p.config.IdleTimeout,
		},
		Now: p.now(), Models: p.live.Keys(), ActiveKV: active, IdleKV: idle, Devices: p.deviceStates(),
	}
}

func (p *Pool) hostKV() (active, idle int64) {
	_, idle = p.runtime.KV()
	reserved := p.kv.Load()
	idle = min(idle, reserved)
	return reserved - idle, idle
}

// settleAndUnlock takes the policy's steps until it has none. Every change to the state ends with it.
func (p *Pool) settleAndUnlock() {
	s := p.state()
	step := policy.Next(s)
	for ; step.Verb != policy.Wait; step = policy.Next(s) {
		p.take(step, s)
	}
	if p.kv.Load() > 0 && p.config.IdleTimeout > 0 {
		step.Until = min(step.Until, p.kvExpiry)
	}
	closed, reap := p.closed, len(p.evicted) > 0
	if reap && !closed && s.Now < p.reapAt && slices.ContainsFunc(s.Models, (*policy.Model).Busy) {
		reap, step.Until = false, min(step.Until, p.reapAt)
	}
	if closed || step.Until == policy.Never {
		p.timer.Stop()
	} else {
		p.timer.Reset(step.Until - s.Now)
	}
	if reap && !closed {
		p.background.Go(p.reap)
	}
	p.mu.Unlock()
	if reap && closed {
		p.reap()
	}
}

// take takes one step, and brings s up to date.
func (p *Pool) take(step policy.Step, s *policy.State) {
	v, _ := p.live.Peek(step.Model)
	switch step.Verb {
	case policy.Grant:
		p.grant(v, policy.Never)
	case policy.Load:
		p.beginLoad(v, s)
	case policy.Refuse:
		v.answer(errStale) // the pinned models have changed since its context was chosen
		p.prune(v)
	case policy.Unload:
		p.unload(v)
		p.evictions++
	case policy.Forget:
		v.Phase, v.blueprint = policy.Absent, nil
		p.prune(v)
	case policy.Trim:
		if step.Device != nil {
			p.trimDevice(step, s)
			break
		}
		p.runtime.Trim(step.Bytes)
		s.ActiveKV, s.IdleKV = p.kv.Load(), 0 // either that was enough, or no more is idle
	}
	s.Models = p.live.Keys()
}

// touch makes v the most recently used.
func (p *Pool) touch(v *version) {
	v.IdleSince = p.now()
	p.live.Add(&v.Model, v)
}

// prune takes v out of the policy's sight if it holds nothing.
func (p *Pool) prune(v *version) {
	if v.Phase == policy.Absent && v.Waiters == 0 {
		p.live.Remove(&v.Model)
	}
}

// kvMemory is the pool as the engine sees it: where KV pages come from.
type kvMemory Pool

// Reserve evicts idle models if it must.
func (m *kvMemory) Reserve(bytes int64) bool {
	p := (*Pool)(m)
	p.mu.Lock()
	s := p.state()
	step := policy.MakeRoom(s, bytes)
	for ; step.Verb != policy.Grant && step.Verb != policy.Refuse; step = policy.MakeRoom(s, bytes) {
		p.take(step, s)
	}
	used := s.Usage().Bytes()
	if step.Verb == policy.Grant {
		if p.kv.Load() == 0 {
			p.kvExpiry = s.Now + 2*p.config.IdleTimeout
		}
		used += p.kv.Add(bytes)
		p.peak = max(p.peak, used)
	}
	tight := used+p.evictedBytes > p.config.Memory
	p.settleAndUnlock()
	if tight {
		p.reap()
	}
	return step.Verb == policy.Grant
}

// Release takes no lock, since the pool calls into the engine with its own held.
func (m *kvMemory) Release(bytes int64) { m.kv.Add(-bytes) }

// tick runs when the policy or idle KV has a deadline. An idle pool with nothing left to expire has none.
func (p *Pool) tick() {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return
	}
	p.background.Add(1)
	defer p.background.Done()
	if now, keep := p.now(), 2*p.config.IdleTimeout; keep > 0 && now >= p.kvExpiry {
		p.kvExpiry = max(p.lastRelease+keep, now+keep/16)
		p.mu.Unlock()
		p.runtime.Expire(keep)
		p.mu.Lock()
	}
	p.settleAndUnlock()
	p.giveBack()
}

// giveBack returns the Go heap's garbage to the system, unless a request would feel the collection.
func (p *Pool) giveBack() {
	p.mu.Lock()
	working := slices.ContainsFunc(p.live.Keys(), func(m *policy.Model) bool { return m.Busy() || m.Waiters > 0 })
	p.mu.Unlock()
	if !working {
		p.reap()
		runtime.GC() // what a sync.Pool holds outlives one collection
		debug.FreeOSMemory()
	}
}
