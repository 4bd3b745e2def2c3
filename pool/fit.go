package pool

import (
	"cmp"
	"fmt"
	"sort"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/pool/internal/policy"
)

const (
	leastContext = 512  // a default context is not cut below this to fit a budget that the user set
	aloneContext = 4096 // nor below this to fit the default budget: the model runs alone instead
)

// A fitting is how a model is served within the budget.
type fitting struct {
	cost    policy.Cost
	context int
}

// servable returns how e is served in catalog c, or why it is not. It needs p.mu.
func (p *Pool) servable(e *entry, c *catalog) (fitting, error) {
	if !e.working() {
		return fitting{}, cmp.Or(e.err, errStale)
	}
	return p.fit(e, e.facts, c)
}

// fit chooses the context of e's model, so that it can finish a request of that length beside the pinned models.
func (p *Pool) fit(e *entry, f *facts, c *catalog) (fitting, error) {
	info, key := f.info, fileKey{f.identity, e.NoMmap}
	pinned, seats, shared := c.pinnedBeside(e, key)
	if most := p.config.ModelsMax; most > 0 && seats >= most {
		return fitting{}, fmt.Errorf("pinned models take all %d places of --models-max; raise it or unpin one", most)
	}
	var err error
	if info.Context, err = c.deviceContext(e, info); err != nil {
		return fitting{}, err
	}
	weights := f.weights(e.Source)
	if shared {
		weights = 0
	}
	room := p.config.Memory - pinned - f.own() - f.derived // for weights and KV
	fitted := func(context int) fitting {
		return fitting{context: context, cost: policy.Cost{
			File: key, Weights: f.weights(e.Source), Scratch: f.own(), Derived: f.derived, Context: info.KVBytes(context),
		}}
	}

	least := info.Context
	if e.Options.Context == 0 && p.strict {
		least = min(least, leastContext)
	} else if e.Options.Context == 0 {
		least = min(least, aloneContext)
	}
	most := tokensIn(info, room-weights)
	if most >= least {
		return fitted(most), nil
	}

	// Over the default budget, the weights get what the KV leaves, and the system pages them through that.
	if context := min(least, tokensIn(info, room/2)); !p.strict && context >= min(least, leastContext) {
		key.private = false
		alone := fitted(context)
		alone.cost.Alone, alone.cost.Weights = true, min(weights, room-alone.cost.Context)
		return alone, nil
	}
	return fitting{}, p.tooLarge(f, weights, pinned, least, most)
}

// tooLarge explains that a model needs the KV of least tokens, and has room for that of most.
func (p *Pool) tooLarge(f *facts, weights, pinned int64, least, most int) error {
	info, kv := f.info, f.info.KVBytes(least)
	need := pinned + f.own() + f.derived + weights + kv
	parts := fmt.Sprintf("weights %s, KV for %d tokens %s, scratch and tokenizer %s",
		size(weights), least, size(kv), size(info.ScratchBytes+f.derived))
	if info.DraftBytes > 0 {
		parts += ", draft model " + size(info.DraftBytes)
	}
	if info.AdapterBytes > 0 {
		parts += ", adapters " + size(info.AdapterBytes)
	}
	cure := fmt.Sprintf("use --memory %dMiB", (need+1<<20-1)>>20)
	if most > 0 {
		cure += fmt.Sprintf(" or --ctx-size %d", most)
	} else {
		cure += " or a smaller quant"
	}
	if pinned > 0 {
		parts += ", pinned models " + size(pinned)
		cure += ", or unpin a model"
	}
	return fmt.Errorf("needs %s (%s) but the memory budget is %s; %s", size(need), parts, size(p.config.Memory), cure)
}

// pinnedBeside returns the bytes and the number of the pinned models other than e, and whether one has e's file.
func (c *catalog) pinnedBeside(e *entry, file fileKey) (bytes int64, count int, shared bool) {
	files := map[fileKey]bool{}
	for _, other := range c.pinned {
		if other == e || !other.reserved || !other.working() {
			continue
		}
		f := other.facts
		if key := (fileKey{f.identity, other.NoMmap}); !files[key] {
			files[key] = true
			bytes += f.weights(other.Source)
		}
		bytes += f.own() + f.derived
		count++
	}
	return bytes, count, files[file]
}

// tokensIn returns how much of a model's context has its KV fit in so many bytes.
func tokensIn(info engine.Info, bytes int64) int {
	return sort.Search(info.Context, func(tokens int) bool { return info.KVBytes(tokens+1) > bytes })
}

// size formats bytes for people.
func size(bytes int64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%.2f GiB", float64(bytes)/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.0f KiB", float64(bytes)/(1<<10))
}
