package kvcache

import (
	"math/rand/v2"
	"slices"
	"testing"
)

var (
	windowScope = Scope{Model: "window", PageBytes: 10, WindowBytes: 30, Reach: 2}
	stateScope  = Scope{Model: "state", PageBytes: 10, StateBytes: 100}
)

// In this world a state's first cell names its whole prefix, as a position's does.

func (w *world) back(page Page) {
	if w.reclaim(); w.memory[page] != nil {
		w.t.Fatalf("page %d was handed out twice", page)
	}
	w.memory[page] = new([size]string)
}

func (w *world) provide(u *user, end int) {
	if u.NeedsState() {
		w.back(u.AddState())
	}
	for u.Cap() < end {
		w.back(u.Grow())
		if page, ok := u.Window(u.Pages() - 1); ok {
			w.back(page)
		}
	}
}

// step computes up to end, and checks all that it would read.
func (w *world) step(u *user, end int) {
	w.provide(u, end)
	for pos := range end {
		pages := []Page{u.Page(pos / size)}
		if window, ok := u.Window(pos / size); ok {
			pages = append(pages, window)
		} else if u.windowed() && (pos/size >= u.Len()/size-u.scope.Reach || u.pinned(pos/size)) {
			w.t.Fatalf("%v lacks the window page of position %d at length %d", u.tokens, pos, u.Len())
		}
		for _, page := range pages {
			if pos >= u.Len() {
				w.memory[page][pos%size] = u.content(pos)
			} else if got := w.memory[page][pos%size]; got != u.content(pos) {
				w.t.Fatalf("position %d of %v holds %v", pos, u.tokens, got)
			}
		}
	}
	if u.recurrent() {
		u.Step(end)
		for length, due := u.NextSnapshot(); due; length, due = u.NextSnapshot() {
			page := u.AddSnapshot(length)
			w.back(page)
			w.memory[page][0] = u.content(length - 1)
		}
		stride := u.Stride()
		if stride.Len != u.Len() || stride.Len > 0 && w.memory[stride.From][0] != u.content(stride.Len-1) {
			w.t.Fatalf("at length %d of %v, the state is of %d: %v", u.Len(), u.tokens, stride.Len, w.memory[stride.From][0])
		}
		w.memory[stride.To][0] = u.content(end - 1)
	}
	u.Commit(u.tokens[:end])
	u.Settle(w.now)
}

func (w *world) catchUp(u *user) {
	if u.Claim(u.tokens, w.now) > 0 {
		w.provide(u, u.Len()+1)
		if source, partial := u.Resume(u.tokens, w.now); partial {
			*w.memory[u.Page(u.Len()/size)] = *w.memory[source]
		}
	}
	u.Share(u.tokens)
	if source, gain := u.Match(u.tokens); gain > 0 {
		w.provide(u, u.Len()+1)
		own, _ := u.Window(u.Len() / size)
		window, _ := w.cache.WindowOf(source)
		*w.memory[u.Page(u.Len()/size)], *w.memory[own] = *w.memory[source], *w.memory[window]
		u.Commit(u.tokens[:u.Len()+gain])
	}
}

func TestGroupsResumeOnlyWhereAllHaveWhatTheyNeed(t *testing.T) {
	gained := map[Scope]int{}
	for seed := range uint64(150) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
		texts, users := [][]int32{nil}, []*user(nil)
		for range 200 {
			if w.now++; len(users) < 1+random.IntN(4) {
				base := texts[random.IntN(len(texts))]
				u := w.open([]Scope{windowScope, stateScope}[seed%2], slices.Clone(base[:len(base)-random.IntN(1+random.IntN(len(base)+1))])...)
				for range 1 + random.IntN(3*size) {
					u.tokens = append(u.tokens, random.Int32N(2))
				}
				u.Mark(random.IntN(len(u.tokens)))
				u.Pin(1, random.IntN(4))
				users, texts = append(users, u), append(texts, u.tokens)
			}
			i := random.IntN(len(users))
			switch u, action := users[i], random.IntN(14); {
			case action < 5 && u.Len() < len(u.tokens):
				w.step(u, min(u.Len()+1+random.IntN(4*size), len(u.tokens)))
			case action < 8:
				gained[u.scope] -= u.Len()
				w.catchUp(u)
				gained[u.scope] += u.Len()
			case action == 8:
				u.Claim(u.tokens, w.now) // which waits while others go on
			case action == 9:
				u.Release(w.now)
			case action == 10:
				w.cache.Evict()
			case action == 11:
				u.Discard(w.now)
			default:
				u.Release(w.now)
				users = slices.Delete(users, i, i+1)
			}
			w.reclaim()
		}
		for _, u := range users {
			u.Release(w.now)
		}
		for w.cache.Evict() {
		}
		w.reclaim()
		if held, idle := w.cache.Bytes(); len(w.memory) > 0 || len(w.cache.roots) > 0 || held != 0 || idle != 0 {
			t.Fatalf("seed %d: %d pages, %d roots and %d+%d bytes leaked", seed, len(w.memory), len(w.cache.roots), held, idle)
		}
	}
	if gained[windowScope] < 5000 || gained[stateScope] < 5000 {
		t.Errorf("too little was reused: %v", gained)
	}
}
