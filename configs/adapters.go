package configs

import (
	"errors"
	"strings"
)

// Adapters names a model's LoRA adapters. A request's ids count those of Plain, and then those of Scaled.
type Adapters struct {
	Plain     []Path       `key:"lora" arg:"FILE,..." commas:"true" help:"LoRA adapters in GGUF, applied to every request that sets no scales of its own."`
	Scaled    []ScaledPath `key:"lora-scaled" arg:"FILE:SCALE,..." commas:"true" help:"The same, each at a scale other than 1."`
	Unapplied bool         `key:"lora-init-without-apply" only:"serve" help:"Apply those adapters only to requests that give them a scale."`
	Folder    Path         `key:"lora-dir" arg:"DIR" only:"serve" help:"Serve each adapter in this folder as a model with its file's name. They share the base's memory and batch."`
}

// A ScaledPath is written FILE:SCALE.
type ScaledPath struct {
	Path  Path
	Scale float64
}

func parseScaledPath(text, dir string) (ScaledPath, error) {
	colon := strings.LastIndexByte(text, ':')
	scale, err := parseNumber(text[colon+1:])
	if colon < 1 || err != nil {
		return ScaledPath{}, errors.New("is not FILE:SCALE; write one such as adapter.gguf:0.5")
	}
	path, err := resolve(text[:colon], dir)
	return ScaledPath{path, scale}, err
}
