package enginetest

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/recipe"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/gguftest"
)

// parseMix finds a recipe by its name, or makes one of a single type.
func parseMix(quant string) (recipe.Recipe, error) {
	name, pure := strings.CutPrefix(quant, "pure-")
	if !pure {
		return recipe.Parse(quant)
	}
	typ, err := gguf.ParseType(name)
	if err == nil && !typ.Supported() {
		err = fmt.Errorf("type %v is not supported", typ)
	}
	return recipe.Pure(typ), err
}

// draw returns so many values of the noise. A type with no encoder gets random blocks.
func (n noise) draw(rng *rand.Rand, typ gguf.Type, count int) []byte {
	if !typ.Encodable() {
		return gguftest.Weights(rng, typ, count, n.deviation)
	}
	values, data := make([]float32, count), make([]byte, typ.RowBytes(count))
	for i := range values {
		values[i] = float32(n.mean + n.deviation*rng.NormFloat64())
	}
	typ.Encode(data, values)
	return data
}
