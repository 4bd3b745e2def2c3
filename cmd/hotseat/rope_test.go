package main_test

import "testing"

// Package oracle compares the settings' arithmetic with llama.cpp's. This checks that each flag reaches it.
func TestRopeFlags(t *testing.T) {
	u := newUser(t)
	u.random("m.gguf", "f32")
	reply := func(flags string) string { return u.run(words("run m.gguf --temp 0 -n 48 -p Hello " + flags)...) }
	const yarn = "--rope-scaling yarn --rope-scale 8 --yarn-orig-ctx 64"
	seen := map[string]string{}
	for _, same := range [][]string{
		{"-t 1", "--rope-scaling none --rope-scale 8", "--yarn-ext-factor=-1 --yarn-attn-factor=-1 --yarn-beta-fast=-1"},
		{"--rope-scale 8", "--rope-freq-scale 0.125", yarn + " --yarn-ext-factor 0"},
		{yarn, yarn + " --yarn-beta-fast 32 --yarn-beta-slow 1"},
		{"--rope-scaling yarn --rope-scale 8"},
		{"--rope-freq-base 20"},
		{yarn + " --yarn-beta-fast 2"},
		{yarn + " --yarn-beta-slow 8"},
		{yarn + " --yarn-attn-factor 2"},
	} {
		want := reply(same[0])
		if other, ok := seen[want]; ok {
			t.Errorf("%q gives the reply of %q", same[0], other)
		}
		seen[want] = same[0]
		for _, flags := range same[1:] {
			equal(t, flags, reply(flags), want)
		}
	}
	u.fails(words("run m.gguf -p Hi --rope-freq-base 0.5"), "rope base is 0.5")
}
