package engine

import (
	"encoding/json"
	"time"
)

// A Token is an id in a model's vocabulary.
type Token = int32

// A Request asks for one reply. Every API dialect, the terminal chat and Go programs all use it.
// The input is Chat if that is set, else Tokens if there are any, else Prompt.
type Request struct {
	Chat   *Chat
	Prompt string // raw text, in which control tokens are parsed
	Tokens []Token

	Sampling  Sampling
	MaxTokens *int     // nil leaves it to the model's options, and then to the end of the context; -1 is no limit
	Stop      []string // strings that end the reply and are left out of it
	IgnoreEOS bool     // never draw a token that ends the turn
	Choice    int      // tells apart several replies to one prompt with one seed

	// Format constrains the reply. nil leaves it to the model's options.
	Format *Format

	Logprobs    bool // report each generated token's log probability
	TopLogprobs int  // and those of this many of the likeliest tokens

	// Truncate lets a chat that leaves little or no room for a reply lose its oldest messages.
	Truncate bool
	// NoCache computes the whole prompt, whatever earlier requests left in the prefix cache.
	NoCache bool
	// Tenant is an opaque name. Requests share cached prefixes only within one tenant.
	Tenant string
}

// A Chat is a conversation for the model's chat template to render.
type Chat struct {
	Messages []Message
	Tools    json.RawMessage // a JSON array of tool definitions in OpenAI's shape, as templates expect
	// TemplateArgs is a JSON object of further variables for the template, such as enable_thinking.
	TemplateArgs json.RawMessage
}

// A Role says who wrote a message.
type Role string

// The roles.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// A Message is one turn of a chat. None of its text can become a control token.
type Message struct {
	Role       Role
	Content    string
	Name       string
	Reasoning  string     // an assistant's earlier thinking
	ToolCalls  []ToolCall // the calls that an assistant made
	ToolCallID string     // the call that a tool's message answers
}

// A ToolCall is a call that an assistant made earlier in the chat.
type ToolCall struct {
	ID, Name  string
	Arguments string // JSON text
}

// Sampling says how tokens are drawn. A nil field comes from the model's options, else from the file's
// general.sampling keys, else from llama.cpp's default.
type Sampling struct {
	Temperature      *float64
	TopK             *int
	TopP             *float64
	MinP             *float64
	RepeatPenalty    *float64
	RepeatLastN      *int
	PresencePenalty  *float64
	FrequencyPenalty *float64
	Seed             *uint64           // with none, each request draws its own
	LogitBias        map[Token]float64 // from -100 to 100; minus infinity bans a token
}

// An Event is one piece of a reply. The last event, and only that one, has Finish set.
type Event struct {
	Text     string         // valid UTF-8; never part of a character or of a stop string
	Logprobs []TokenLogprob // when asked for: the tokens whose text ends within Text
	Finish   *Finish
}

// A Logprob is a token's natural log probability under the model, before any sampling setting.
type Logprob struct {
	Token   Token
	Bytes   []byte
	Logprob float64
}

// A TokenLogprob is a generated token and the likeliest tokens at its position.
type TokenLogprob struct {
	Logprob
	Top []Logprob
}

// FinishReason says why a reply ended.
type FinishReason string

// The finish reasons.
const (
	Stopped     FinishReason = "stop"   // the model ended its turn, or wrote a stop string
	OutOfTokens FinishReason = "length" // MaxTokens, or the end of the context
)

// Finish ends a reply and accounts for it.
type Finish struct {
	Reason FinishReason

	PromptTokens    int // including the cached ones
	CachedTokens    int
	GeneratedTokens int
	DroppedTokens   int // of the prompt, under Request.Truncate

	QueueTime, PromptTime, GenerateTime time.Duration
}
