//go:build linux

package main

import (
	"cmp"
	"maps"
	"slices"
)

// A row holds every round of one measure on one model.
type row struct {
	model, heat, name string
	unit              unit
	values            map[contestant]byRound
	limits            byRound
}

type byRound map[int]float64

// tabulate gathers a race's runs into rows, by model and then by heat, and lists its contestants with hotseat first.
func tabulate(r race, runs []run) (rows []*row, field []contestant) {
	field = []contestant{hotseat}
	var models []string
	for _, run := range runs {
		if run.Race != r.name {
			continue
		}
		field, models = appendNew(field, run.Contestant), appendNew(models, run.Model)
		for _, f := range run.Figures {
			i := slices.IndexFunc(rows, func(r *row) bool { return r.model == run.Model && r.name == f.Row })
			if i < 0 {
				i, rows = len(rows), append(rows, &row{run.Model, run.Heat, f.Row, f.Unit, map[contestant]byRound{}, byRound{}})
			}
			if rows[i].values[run.Contestant] == nil {
				rows[i].values[run.Contestant] = byRound{}
			}
			rows[i].values[run.Contestant][run.Round] = f.Value
			if f.Limit > 0 {
				rows[i].limits[run.Round] = f.Limit
			}
		}
	}
	place := func(row *row) int { return slices.IndexFunc(r.heats, func(h heat) bool { return h.name == row.heat }) }
	slices.SortStableFunc(rows, func(a, b *row) int {
		return cmp.Or(slices.Index(models, a.model)-slices.Index(models, b.model), place(a)-place(b))
	})
	return rows, field
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// advantages returns how many times better a was than b, in each round that both have.
func (r *row) advantages(a, b byRound) (ratios []float64) {
	for round, value := range a {
		if against, ok := b[round]; ok {
			ratios = append(ratios, r.unit.advantage(value, against))
		}
	}
	return ratios
}

// lead returns the median of a's advantages over b, or 0 if they never met.
func (r *row) lead(a, b contestant) float64 { return median(r.advantages(r.values[a], r.values[b])) }

// share returns how near a contestant came to the machine's limit, or 0 if the row has none.
func (r *row) share(c contestant) float64 { return median(r.advantages(r.values[c], r.limits)) }

// bestPeer returns the peer over which hotseat's lead is least, or "" if it met none.
func (r *row) bestPeer() (best contestant) {
	for _, peer := range slices.Sorted(maps.Keys(r.values)) {
		if lead := r.lead(hotseat, peer); peer != hotseat && lead > 0 && (best == "" || lead < r.lead(hotseat, best)) {
			best = peer
		}
	}
	return best
}

// median is 0 for no values.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
