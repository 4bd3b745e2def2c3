package pool_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
)

// A folder of two models is served with room for one.
func Example() {
	dir, err := os.MkdirTemp("", "models")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	for name, reply := range map[string]string{"english.gguf": "Hello", "french.gguf": "Bonjour"} {
		if err := enginetest.WriteScripted(filepath.Join(dir, name), enginetest.Script{Pieces: []string{reply}}); err != nil {
			log.Fatal(err)
		}
	}

	p, err := pool.New(pool.Config{Sources: []pool.Source{{Path: dir}}, ModelsMax: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	ask := func(ctx context.Context, model, question string) (string, error) {
		lease, err := p.Acquire(ctx, model)
		if err != nil {
			return "", err
		}
		defer lease.Release()
		chat := &engine.Chat{Messages: []engine.Message{{Role: engine.User, Content: question}}}
		stream, err := lease.Model().Generate(ctx, engine.Request{Chat: chat})
		if err != nil {
			return "", err
		}
		reply, err := stream.Collect()
		return reply.Text, err
	}
	fmt.Println(ask(context.Background(), "english", "Greet me."))
	fmt.Println(ask(context.Background(), "french", "Greet me."))
	for _, m := range p.Models() {
		fmt.Println(m.ID, m.State)
	}
	// Output:
	// Hello <nil>
	// Bonjour <nil>
	// english unloaded
	// french loaded
}
