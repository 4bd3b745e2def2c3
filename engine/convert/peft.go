package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/internal/userfile"
)

const (
	adapterConfigFile  = "adapter_config.json"
	adapterWeightsFile = "adapter_model.safetensors"
)

// peftConfig is what conversion reads of adapter_config.json.
type peftConfig struct {
	Kind string `json:"peft_type"`
	Base string `json:"base_model_name_or_path"`

	Rank       float64            `json:"r"`
	Alpha      float64            `json:"lora_alpha"`
	Alphas     map[string]float64 `json:"alpha_pattern"`
	Stabilized bool               `json:"use_rslora"`

	Start      any    `json:"init_lora_weights"`
	Decomposed bool   `json:"use_dora"`
	Invocation []int  `json:"alora_invocation_tokens"`
	Phrase     string `json:"invocation_string"`
	Replicas   []any  `json:"layer_replication"`
}

// IsAdapter reports whether a folder holds an adapter that PEFT saved, and no whole model.
func IsAdapter(dir string) bool {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	return has(adapterConfigFile) && (has(adapterWeightsFile) || !has(configFile))
}

// AdapterBase returns the folder or hub name of the model that the adapter in dir says it was trained on, if it does.
func AdapterBase(dir string) (string, error) {
	c, err := readPEFT(dir)
	return c.Base, err
}

func readPEFT(dir string) (peftConfig, error) {
	c, path := peftConfig{Rank: 8, Alpha: 8}, filepath.Join(dir, adapterConfigFile)
	text, err := userfile.ReadFile(path)
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return c, fmt.Errorf("%s: %w: correct it, or download it again", path, err)
	}
	// These ways of starting move a part of the base model's weights into the adapter.
	start, _ := c.Start.(string)
	altersBase := slices.ContainsFunc([]string{"pissa", "olora", "corda", "loftq", "lora_ga"}, func(way string) bool {
		return strings.HasPrefix(strings.ToLower(start), way)
	})
	var feature string
	switch {
	case c.Kind != "LORA":
		feature = fmt.Sprintf("the peft_type %.40q", c.Kind)
	case c.Decomposed:
		feature = "DoRA"
	case len(c.Invocation) > 0 || c.Phrase != "":
		feature = "activated LoRA"
	case len(c.Replicas) > 0:
		feature = "layer_replication"
	case altersBase:
		feature = fmt.Sprintf("init_lora_weights %.40q", start)
	case c.Rank < 1 || !(c.Alpha > 0 && c.Alpha < math.MaxFloat32):
		return c, fmt.Errorf("%s has r %v and lora_alpha %v, and both must be positive: correct it, or download it again", path, c.Rank, c.Alpha)
	default:
		return c, nil
	}
	return c, fmt.Errorf("%s has %s, which is not supported: %s", path, feature, mergeInstead)
}

const mergeInstead = "merge the adapter into its model with PEFT, and convert that"

// alpha returns the number that the rank divides to scale an update.
func (c peftConfig) alpha(given, rank float64) float64 {
	if c.Stabilized {
		return given * math.Sqrt(rank)
	}
	return given
}

// moduleAlpha is alpha for one module, whose name may end in one of the patterns.
func (c peftConfig) moduleAlpha(module string, rank int) (float64, error) {
	for _, pattern := range slices.Sorted(maps.Keys(c.Alphas)) { // the order in which PEFT saves them
		matches, err := regexp.MatchString(`^(.*\.)?(`+pattern+`)$`, module)
		if err != nil {
			return 0, fmt.Errorf("alpha_pattern in %s: %w", adapterConfigFile, err)
		}
		if matches {
			return c.alpha(c.Alphas[pattern], float64(rank)), nil
		}
	}
	return c.alpha(c.Alpha, float64(rank)), nil
}
