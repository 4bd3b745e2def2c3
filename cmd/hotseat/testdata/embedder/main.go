// Embedder asks a model directly, and then through a gateway on a listener of its own.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway"
	"github.com/hotseat/hotseat/pool"
)

func main() {
	ctx, path := context.Background(), os.Args[1]

	model := must(engine.Open(path, engine.Options{}, engine.RuntimeOptions{}))
	defer model.Close()
	stream := must(model.Generate(ctx, engine.Request{Prompt: "Hi"}))
	fmt.Println(must(stream.Collect()).Text)

	models := must(pool.New(pool.Config{Sources: []pool.Source{{Path: path}}}))
	defer models.Close()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	g := gateway.New(models, gateway.Config{})
	go g.Serve(listener)
	defer g.Shutdown(ctx)

	url := "http://" + listener.Addr().String() + "/v1/completions"
	response := must(http.Post(url, "application/json", strings.NewReader(`{"prompt": "Hi"}`)))
	defer response.Body.Close()
	must(io.Copy(os.Stdout, response.Body))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
