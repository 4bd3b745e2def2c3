package grammar

import "testing"

func TestTenantsShareNoGrammar(t *testing.T) {
	var cache Cache
	compiled := 0
	for _, tenant := range []string{"a", "b", "a", "", "b"} {
		if _, err := cache.For(tenant).Get("schema", "{}", func() (*Grammar, error) {
			compiled++
			return &Grammar{}, nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	if compiled != 3 {
		t.Errorf("three tenants compiled one schema %d times", compiled)
	}
}
