package auth_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/hotseat/hotseat/auth"
)

// A program makes a key with a limit. Given to a gateway's Config, the authority does the rest of this for each request.
func Example() {
	folder, err := os.MkdirTemp("", "keys")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	authority, err := auth.Open(auth.Config{Database: filepath.Join(folder, "hotseat.db")})
	if err != nil {
		log.Fatal(err)
	}
	defer authority.Close()

	ctx := context.Background()
	_, secret, err := authority.CreateKey(ctx, "acme", auth.User, auth.Terms{Limits: auth.Limits{RPM: 1}})
	if err != nil {
		log.Fatal(err)
	}
	caller, err := authority.Identify(secret)
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		ticket, err := caller.Begin(ctx)
		fmt.Println(caller.Tenant, err)
		ticket.End(false)
	}
	// Output:
	// acme <nil>
	// acme this key's limit of 1 requests a minute is reached: try again in 1m0s
}
