package kernels

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCostAndLimits(t *testing.T) {
	bp := blueprints[1] // all F32
	e := compile(t, bp.program(), bp.config(), CPUOptions{Threads: 2})
	qkv := int64((bp.heads + 2*bp.kvHeads) * bp.dim * bp.width)
	layer := qkv + int64((bp.heads*bp.dim+3*bp.ffn)*bp.width)
	all := 2*layer + testVocabulary*int64(bp.width)
	if got, want := e.Cost(), (Cost{4 * all, all, layer + qkv}); got != want {
		t.Errorf("the cost is %+v, want %+v", got, want)
	}
	if limits, err := e.Limits(); err != nil || !(limits.ReadBytes > 0) || limits.MultiplyAdds > 0 != (e.cpu.set.Spin() > 0) {
		t.Errorf("the limits are %+v, %v", limits, err)
	}
}

func TestProfileGroupsLayers(t *testing.T) {
	bp := blueprints[2]
	e := compile(t, bp.program(), bp.config(), CPUOptions{Threads: 1})
	e.StartProfile()
	step(t, e, randomRows(rand.New(rand.NewPCG(1, 1)), 0, 9), dirtyPages(e))
	var got []string
	for _, op := range e.StopProfile() {
		got = append(got, op.Op)
	}
	want := []string{
		"Embed", "Project 40×40 F16 40×40 F16 40×40 F16", "RopeStore", "Attend", "Project 40×40 F16",
		"Expand 160×40 F16", "Project 40×160 F16", "KeepOutputs", "Project 101×40 F16",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
