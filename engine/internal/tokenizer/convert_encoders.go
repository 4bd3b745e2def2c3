package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/sidecar"
)

const continuation = "##"

func (f *tokenizerFile) describeWordPiece(d *draft) error {
	normalizers, splitters := f.Normalizer.flatten(), f.PreTokenizer.flatten()
	switch {
	case f.Model.Prefix != continuation || f.Model.MaxWord != maxWordCharacters:
		return unsupported("WordPiece with settings other than BERT's")
	case len(splitters) != 1 || splitters[0].Type != "BertPreTokenizer":
		return unsupported("WordPiece with a pre-tokenizer other than BERT's")
	case len(normalizers) != 1 || normalizers[0].Type != "BertNormalizer" || !normalizers[0].CleanText || !normalizers[0].SplitIdeographs:
		return unsupported("WordPiece with a normalizer other than BERT's")
	case !d.addBOS || !d.addEOS:
		return unsupported("WordPiece with no special token before and after a text")
	}
	n := normalizers[0]
	d.set(keyModel, modelWordPiece)
	d.set(keyPre, "default")
	d.set(keyLowercase, n.Lowercase)
	d.set(keyStripAccents, *cmp.Or(n.StripAccents, &n.Lowercase))
	// Files mark the tokens that begin a word, where BERT marks those that continue one. Added tokens are entered later.
	for id, token := range d.tokens {
		switch rest, continues := strings.CutPrefix(token, continuation); {
		case continues && strings.HasPrefix(rest, metaspace) && rest != metaspace:
			d.tokens[id] = "" // it would be read as another word's beginning
		case continues && rest != "":
			d.tokens[id] = rest
		case token != "" && token != d.bos && token != d.eos && token != d.unknown:
			d.tokens[id] = metaspace + token
		}
	}
	return nil
}

// A scoredToken is written as a list of its two fields.
type scoredToken struct {
	token string
	score float32
}

func (s *scoredToken) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&s.token, &s.score})
}

func (f *tokenizerFile) draftUnigram() (*draft, error) {
	var vocabulary []scoredToken
	if err := json.Unmarshal(f.Model.Vocab, &vocabulary); err != nil {
		return nil, sidecar.Damaged(fileTokenizer, nil, err)
	}
	unknown := f.Model.UnknownID
	if unknown == nil || *unknown < 0 || *unknown >= len(vocabulary) {
		return nil, sidecar.Damaged(fileTokenizer, nil, errors.New("it has no unknown token"))
	}
	if f.Model.ByteFallback {
		return nil, unsupported("Unigram with byte fallback")
	}
	d := &draft{added: f.AddedTokens, unknown: vocabulary[*unknown].token, types: slices.Repeat([]int32{typeNormal}, len(vocabulary))}
	d.types[*unknown] = typeUnknown
	for _, entry := range vocabulary {
		d.tokens, d.scores = append(d.tokens, entry.token), append(d.scores, entry.score)
	}
	f.readFrame(d)
	return d, f.describeUnigram(d)
}

// describeUnigram knows the several ways in which SentencePiece's remove_extra_whitespaces has been written as steps.
func (f *tokenizerFile) describeUnigram(d *draft) error {
	tidy := false
	for i, s := range f.Normalizer.flatten() {
		switch {
		case s.Type == "Precompiled" && i == 0:
			if len(s.Charsmap) > 0 {
				d.set(keyCharsmap, s.Charsmap)
			}
		case s.Type == "Strip", s.Type == "Replace" && s.Pattern.Regex == " {2,}" && (s.Content == " " || s.Content == metaspace):
			tidy = true
		default:
			return unsupported("the normalizer %.40q", s.Type)
		}
	}
	splitters := f.PreTokenizer.flatten()
	if len(splitters) == 2 && splitters[0].Type == "WhitespaceSplit" {
		tidy, splitters = true, splitters[1:]
	}
	if len(splitters) != 1 || splitters[0].Type != "Metaspace" || splitters[0].Replacement != metaspace ||
		!*cmp.Or(splitters[0].Split, new(true)) && hasInnerSpace(d.tokens) {
		return unsupported("Unigram that does not begin each word with %s", metaspace)
	}
	d.set(keyModel, modelUnigram)
	d.set(keyPre, "default")
	d.set(keyAddSpace, *cmp.Or(splitters[0].AddPrefixSpace, new(true)) && splitters[0].PrependScheme != prependNever)
	d.set(keyTidySpaces, tidy)
	return nil
}

// readFrame finds the special tokens that the post-processor puts around one text and between two.
func (f *tokenizerFile) readFrame(d *draft) {
	for _, s := range f.PostProcessor.flatten() {
		switch {
		case s.Type == "TemplateProcessing" && len(s.Single) > 0:
			d.bos, d.eos = s.Single[0].SpecialToken.ID, s.Single[len(s.Single)-1].SpecialToken.ID
			d.separatesTwice = len(s.Pair) == 2*len(s.Single)
		case s.Type == "BertProcessing" || s.Type == "RobertaProcessing":
			d.bos, _ = s.CLS[0].(string)
			d.eos, _ = s.Sep[0].(string)
			d.separatesTwice = s.Type == "RobertaProcessing"
		}
	}
	d.addBOS, d.addEOS = d.bos != "", d.eos != ""
}
