package engine

import (
	"encoding/json"
	"errors"
	"math"
	"sync"

	"github.com/hotseat/hotseat/engine/internal/grammar"
	"github.com/hotseat/hotseat/engine/internal/grammar/gbnf"
	"github.com/hotseat/hotseat/engine/internal/grammar/schema"
	"github.com/hotseat/hotseat/engine/internal/sample"
)

// A Format constrains the text of a reply. At most one field is set; with none the text is free.
type Format struct {
	JSON    bool            // any JSON object
	Schema  json.RawMessage // JSON that this JSON Schema allows
	Grammar string          // text that this GBNF grammar matches
}

// A constraint narrows the tokens that a generation may draw. It is given every token that is drawn, and no other.
type constraint interface {
	sample.Masker
	Accept(Token) error
}

// grammars is what a model keeps for constrained replies. It is built when the first one comes.
type grammars struct {
	cache grammar.Cache
	once  sync.Once
	trie  *grammar.Vocabulary
}

// format returns the grammar of a request's format, or nil if its text is free.
func (m *Model) format(r *Request) (*grammar.Grammar, error) {
	f := m.blueprint.options.Format
	if r.Format != nil {
		f = *r.Format
	}
	return f.compile(m.blueprint.grammars.cache.For(r.Tenant), namedTokens{m.vocabulary})
}

// matcher starts a request's reply on a grammar.
func (m *Model) matcher(g *grammar.Grammar, r *Request) (*grammar.Matcher, error) {
	d := m.blueprint.derived
	d.grammars.once.Do(func() {
		d.grammars.trie = grammar.NewVocabulary(m.vocabulary.tokenizer)
	})
	switch {
	case r.IgnoreEOS:
		return nil, &RequestError{"ignore_eos", "a constrained reply must end when its grammar does: leave out ignore_eos"}
	case !d.grammars.trie.CanEnd():
		return nil, &RequestError{"response_format", "this model has no token that ends a reply, so its replies cannot be constrained"}
	}
	return g.Start(d.grammars.trie), nil
}

// compile returns nil for free text.
func (f Format) compile(cache grammar.Store, tokens gbnf.Tokens) (g *grammar.Grammar, err error) {
	field := "response_format"
	switch hasSchema, hasGrammar := len(f.Schema) > 0, f.Grammar != ""; {
	case f.JSON && hasSchema, (f.JSON || hasSchema) && hasGrammar:
		err = errors.New("a reply can have one format: give only one of JSON mode, a schema and a grammar")
	case hasGrammar:
		field = "grammar"
		g, err = cache.Get(field, f.Grammar, func() (*grammar.Grammar, error) { return gbnf.Compile(f.Grammar, tokens) })
	case f.JSON:
		g, err = compileSchema(cache, json.RawMessage(`{"type":"object"}`))
	case hasSchema:
		g, err = compileSchema(cache, f.Schema)
	}
	if err != nil {
		return nil, &RequestError{field, err.Error()}
	}
	return g, nil
}

func compileSchema(cache grammar.Store, text json.RawMessage) (*grammar.Grammar, error) {
	return cache.Get("schema", string(text), func() (*grammar.Grammar, error) { return schema.Compile(text) })
}

// checkFormat refuses a bad format in the options at once. The tokens that it names have to wait for a request.
func (b *Blueprint) checkFormat() error {
	if _, err := b.options.Format.compile(new(grammar.Cache), anyTokens{}); err != nil {
		return errors.New("the format of replies: " + err.Error()) // not a RequestError: no request is at fault
	}
	return nil
}

type namedTokens struct{ *Vocabulary }

func (v namedTokens) Find(spelling string) (Token, bool) {
	if tokens := v.Tokenize(spelling, false, true); len(tokens) == 1 {
		return tokens[0], true
	}
	return 0, false
}

type anyTokens struct{}

func (anyTokens) Len() int                  { return math.MaxInt32 }
func (anyTokens) Find(string) (Token, bool) { return 0, true }

// follow tells the constraint, if there is one, the outcome of a draw. It returns the draw's error or its own.
func (g *generation) follow(token Token, err error) error {
	if g.constraint == nil {
		return err
	}
	if err == nil {
		err = g.constraint.Accept(token)
	}
	switch {
	case errors.Is(err, grammar.ErrTooComplex):
		return &RequestError{"response_format", err.Error()}
	case errors.Is(err, sample.ErrAllBanned):
		return &RequestError{"logit_bias", "no token can continue the reply: " +
			"logit_bias bans all that its format allows, or the model cannot write the next character"}
	}
	return err
}
