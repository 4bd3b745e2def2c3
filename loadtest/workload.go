package loadtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// A Workload says what is asked: conversations of made-up text, or a recording.
type Workload struct {
	Name string `json:"name"`

	Prefix int    `json:"prefix_tokens,omitzero"` // a system prompt that all conversations share
	Prompt Length `json:"prompt_tokens,omitzero"` // of each turn's new message
	Output Length `json:"output_tokens,omitzero"`
	Turns  int    `json:"turns,omitzero"` // each of which sends the whole conversation, with the server's own replies
	// Users is how many conversations take turns. It is at least the number of requests in flight.
	Users int `json:"users,omitzero"`

	Recording Recording `json:"-"` // if set, it replaces all of the above
}

// Workloads returns the built-in workloads.
func Workloads() []Workload {
	return []Workload{
		{Name: "plain", Prompt: Length{128, 128}, Output: Length{128, 128}, Turns: 1},
		{Name: "chat", Prefix: 256, Prompt: Length{16, 80}, Output: Length{32, 96}, Turns: 5},
		{Name: "prefix", Prefix: 1024, Prompt: Length{32, 32}, Output: Length{64, 64}, Turns: 1},
		{Name: "long", Prompt: Length{3000, 4000}, Output: Length{64, 64}, Turns: 1},
	}
}

const mostTokens = 1 << 22

func (w *Workload) check() error {
	if len(w.Recording) > 0 {
		return nil
	}
	for _, l := range []Length{w.Prompt, w.Output} {
		if l.Least < 1 || l.Most < l.Least || l.Most > mostTokens {
			return fmt.Errorf("%v is not a length: give a number or a rising range, from 1 to %d tokens", l, mostTokens)
		}
	}
	if w.Prefix < 0 || w.Prefix > mostTokens {
		return fmt.Errorf("the shared prefix must have from 0 to %d tokens", mostTokens)
	}
	if w.Turns < 1 || w.Users < 0 {
		return errors.New("a conversation needs at least one turn and one user")
	}
	return nil
}

// A Length is a number of tokens, drawn evenly from a range. It is written 128 or 64-256.
type Length struct{ Least, Most int }

func (l Length) draw(r *rand.Rand) int { return l.Least + r.IntN(l.Most-l.Least+1) }

func (l Length) String() string {
	if l.Least == l.Most {
		return strconv.Itoa(l.Least)
	}
	return fmt.Sprintf("%d-%d", l.Least, l.Most)
}

// MarshalText implements [encoding.TextMarshaler].
func (l Length) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *Length) UnmarshalText(text []byte) error {
	low, high, isRange := strings.Cut(string(text), "-")
	if !isRange {
		high = low
	}
	least, errLeast := strconv.Atoi(low)
	most, errMost := strconv.Atoi(high)
	if errLeast != nil || errMost != nil {
		return fmt.Errorf("%q is not a length; write one such as 128 or 64-256", text)
	}
	*l = Length{least, most}
	return nil
}

// words are common enough that, after a space, each is one token in the usual vocabularies.
var words = strings.Fields(`the of and to in is that for it as was with be by on not he this are or his from at which but
	have an they you were her all she there would their we him been has when who will more no if out so said what up its
	about into than them can only other new some could time these two may then do first any my now such like our over man
	me even most made after also did many before must through back years where much your way well down should because each
	just those people how too little state good very make world still own see men work long get here between both life being
	under never day same another know while last might us great old year off come since against go came right used take
	three house water light river table window paper music garden morning city road book school story money family
	question number point group problem hand part place case week company system night home room mother area month study
	word business side kind head service friend father power hour game line end member law car name team minute idea body`)

// text returns about as many tokens as asked for, which no cache has seen.
func text(r *rand.Rand, tokens int) string {
	picked := make([]string, tokens)
	for i := range picked {
		picked[i] = words[r.IntN(len(words))]
	}
	return strings.Join(picked, " ")
}
