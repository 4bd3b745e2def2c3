package kvcache

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hotseat/hotseat/internal/prefix"
)

const size = 4

var scopes = []Scope{{Model: "a", PageBytes: 10}, {Model: "a", Tenant: "tenant", PageBytes: 10}, {Model: "b", PageBytes: 7}}

// A world is a cache and a model of the memory behind it. A position's content names its scope and its whole prefix,
// so a page that reaches the wrong sequence shows.
type world struct {
	t      *testing.T
	cache  *Cache
	memory map[Page]*[size]string
	now    int64
}

type user struct {
	*Sequence
	tokens []int32
}

func newWorld(t *testing.T) *world {
	return &world{t: t, cache: New(size), memory: map[Page]*[size]string{}}
}

func (w *world) open(scope Scope, tokens ...int32) *user { return &user{w.cache.Open(scope), tokens} }

func (u *user) content(pos int) string { return fmt.Sprint(u.scope, u.tokens[:pos+1]) }

func (w *world) cover(u *user, end int) {
	for u.Pages()*size < end {
		page := u.Grow()
		if w.memory[page] != nil {
			w.t.Fatalf("page %d was handed out twice", page)
		}
		w.memory[page] = new([size]string)
	}
}

func (w *world) compute(u *user, end int) {
	w.cover(u, end)
	for pos := u.Len(); pos < end; pos++ {
		w.memory[u.Page(pos/size)][pos%size] = u.content(pos)
	}
	u.Commit(u.tokens[:end])
}

func (w *world) reuse(u *user) int {
	u.Share(u.tokens)
	if source, gain := u.Match(u.tokens); gain > 0 {
		w.cover(u, u.Len()+1)
		*w.memory[u.Page(u.Len()/size)] = *w.memory[source]
		u.Commit(u.tokens[:u.Len()+gain])
	}
	return u.Len()
}

func (w *world) serve(scope Scope, tokens ...int32) (reused int) {
	u := w.open(scope, tokens...)
	reused = w.reuse(u)
	w.compute(u, len(tokens))
	w.now++
	u.Release(w.now)
	return reused
}

func (w *world) reclaim() {
	for page, ok := w.cache.Reclaim(); ok; page, ok = w.cache.Reclaim() {
		if w.memory[page] == nil {
			w.t.Fatalf("page %d was reclaimed twice", page)
		}
		delete(w.memory, page)
	}
}

func (w *world) check(users []*user) {
	w.reclaim()
	held := map[Page]int64{}
	for _, u := range users {
		for pos := range u.Len() {
			if got := w.memory[u.Page(pos/size)]; got == nil || got[pos%size] != u.content(pos) {
				w.t.Fatalf("position %d of %v holds %v", pos, u.tokens, got)
			}
		}
		for i := range u.Pages() {
			held[u.Page(i)] = u.scope.PageBytes
		}
	}
	var wantHeld, wantIdle int64
	for page := range w.memory {
		if bytes, ok := held[page]; ok {
			wantHeld += bytes
		} else {
			wantIdle += w.cache.pages[page].scope.PageBytes
		}
	}
	if gotHeld, gotIdle := w.cache.Bytes(); gotHeld != wantHeld || gotIdle != wantIdle {
		w.t.Fatalf("Bytes() = %d, %d; want %d, %d", gotHeld, gotIdle, wantHeld, wantIdle)
	}
}

// The simple model is a list of everything ever computed. Until something is evicted or discarded, reuse must find
// exactly the longest prefix in that list; after, no more than that.
func TestAgainstAListOfAllThatWasComputed(t *testing.T) {
	for seed := range uint64(300) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
		lossy := seed%2 == 1
		computed := map[Scope][][]int32{}
		var users []*user
		for range 200 {
			w.now++
			if len(users) < 1+random.IntN(5) {
				u := w.open(scopes[random.IntN(len(scopes))])
				if old := computed[u.scope]; len(old) > 0 {
					base := old[random.IntN(len(old))]
					u.tokens = slices.Clone(base[:random.IntN(len(base)+1)])
				}
				for range random.IntN(3 * size) {
					u.tokens = append(u.tokens, random.Int32N(3))
				}
				if random.IntN(10) == 0 {
					u.Sequence = w.cache.OpenPrivate(u.scope)
				}
				users = append(users, u)
			}
			i := random.IntN(len(users))
			switch u, action := users[i], random.IntN(12); {
			case action < 4:
				w.compute(u, min(u.Len()+1+random.IntN(2*size), len(u.tokens)))
				if !u.private {
					computed[u.scope] = append(computed[u.scope], u.tokens[:u.Len()])
				}
			case action < 7:
				want := u.Len()
				for _, old := range computed[u.scope] {
					if !u.private {
						want = max(want, prefix.Common(old, u.tokens))
					}
				}
				if got := w.reuse(u); got > want || got < want && !lossy {
					t.Fatalf("seed %d: reused %d of %v, want %d", seed, got, u.tokens, want)
				}
			case action == 7:
				w.cover(u, u.Len()+size) // pages for a step that then does not run
			case action == 8:
				u.Release(w.now) // a pause
			case action == 9 && lossy:
				w.cache.Evict()
			case action == 10 && lossy:
				u.Discard(w.now)
			default:
				u.Release(w.now)
				users = slices.Delete(users, i, i+1)
			}
			w.check(users)
		}
		for _, u := range users {
			u.Release(w.now)
		}
		for w.cache.Evict() {
			w.check(nil)
		}
		if w.check(nil); len(w.memory) > 0 || len(w.cache.roots) > 0 {
			t.Fatalf("seed %d: %d pages and %d roots leaked", seed, len(w.memory), len(w.cache.roots))
		}
	}
}

func TestEvictionTakesTheEndOfTheLeastRecentlyUsed(t *testing.T) {
	w := newWorld(t)
	a, b := []int32{1, 1, 1, 1, 2, 2, 2, 2}, []int32{3, 3, 3, 3, 4, 4, 4, 4}
	w.serve(scopes[0], a...)
	w.serve(scopes[0], b...)
	w.serve(scopes[0], a...)
	if w.cache.Expire(1) || !w.cache.Expire(2) {
		t.Error("the oldest page is not idle since 2")
	}
	if gotA, gotB := w.serve(scopes[0], a...), w.serve(scopes[0], b...); gotA != 8 || gotB != 4 {
		t.Errorf("reused %d and %d, want 8 and 4", gotA, gotB)
	}
}

func TestRepeatedWorkIsStoredOnce(t *testing.T) {
	w := newWorld(t)
	tokens := []int32{1, 2, 3, 4, 5, 6}
	a, b := w.open(scopes[0], tokens...), w.open(scopes[0], tokens...)
	w.compute(a, 6)
	w.compute(b, 6)
	a.Release(0)
	b.Release(0)
	w.serve(scopes[0], 1, 2, 3, 4, 5)
	w.serve(scopes[0], 1, 2, 3, 4, 5, 6, 7)
	if w.reclaim(); len(w.memory) != 2 {
		t.Errorf("%d pages hold one text of two", len(w.memory))
	}
}

func TestDiscardDropsOnlyTheSequencesOwnWork(t *testing.T) {
	w := newWorld(t)
	w.serve(scopes[0], 1, 2, 3, 4)
	u := w.open(scopes[0], 1, 2, 3, 4, 5, 6, 7, 8, 9)
	w.reuse(u)
	w.compute(u, 9)
	u.Discard(w.now)
	if got := w.serve(scopes[0], u.tokens...); got != 4 {
		t.Errorf("reused %d, want 4", got)
	}
}
