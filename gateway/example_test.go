//go:build !race

// OpenAI's client takes minutes to compile a second time, for the race detector.

package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/gateway"
	"github.com/hotseat/hotseat/pool"
)

// A program serves a folder of models on its own listener, and OpenAI's client talks to it.
func Example() {
	folder, err := os.MkdirTemp("", "models")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	script := enginetest.Script{Pieces: []string{"Hello", " there", "."}} // stands in for a real model
	if err := enginetest.WriteScripted(filepath.Join(folder, "greeter.gguf"), script); err != nil {
		log.Fatal(err)
	}

	models, err := pool.New(pool.Config{Sources: []pool.Source{{Path: folder}}})
	if err != nil {
		log.Fatal(err)
	}
	defer models.Close()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := gateway.New(models, gateway.Config{APIKeys: []string{"my-key"}})
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Fatal(err)
		}
	}()

	ctx := context.Background()
	client := openai.NewClient(option.WithBaseURL("http://"+listener.Addr().String()+"/v1"), option.WithAPIKey("my-key"))
	reply, err := client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model:    "greeter",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hi!")},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Choices[0].Message.Content)

	if err := server.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: Hello there.
}
