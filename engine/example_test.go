package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
)

func Example() {
	// A scripted model stands in for a real GGUF file.
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "model.gguf")
	if err := enginetest.WriteScripted(path, enginetest.Script{Pieces: []string{"Hello", ",", " world."}}); err != nil {
		log.Fatal(err)
	}

	model, err := engine.Open(path, engine.Options{}, engine.RuntimeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	stream, err := model.Generate(context.Background(), engine.Request{
		Chat:     &engine.Chat{Messages: []engine.Message{{Role: engine.User, Content: "Say hello."}}},
		Sampling: engine.Sampling{Temperature: new(0.2)},
	})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range stream.Events() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(event.Text)
		if event.Finish != nil {
			fmt.Printf(" (%s)\n", event.Finish.Reason)
		}
	}
	// Output: Hello, world. (stop)
}
