package main_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
	"github.com/hotseat/hotseat/kernels/gpu/gputest"
)

// withLavapipe returns a user whose only GPUs are software.
func withLavapipe(t *testing.T) *user {
	gputest.Lavapipe(t)
	u := newUser(t)
	u.env = slices.DeleteFunc(u.env, func(pair string) bool { return strings.HasPrefix(pair, "HOTSEAT_DEVICE=") })
	u.env = append(u.env, "HOTSEAT_VULKAN_VALIDATE="+os.Getenv("HOTSEAT_VULKAN_VALIDATE"), "CUDA_VISIBLE_DEVICES=")
	return u
}

func TestDevicesThatAreMissingOrSoftware(t *testing.T) {
	u := withLavapipe(t)
	u.scripted("m.gguf", "Hello")
	contains(t, u.run("run", "--list-devices"), "CPU: ", "Vulkan0: llvmpipe", "Vulkan1: llvmpipe", "used only when named", "no CUDA")
	reply, log := u.pipe("", words("run m.gguf -p Hi -ngl 99")...)
	equal(t, "reply", reply, "Hello\n")
	contains(t, log, "runs on the CPU")
	u.fails(words("run m.gguf -p Hi --device CUDA0"), "CUDA0: there is no such device", "Vulkan0", "no CUDA")
	u.fails(words("bench -m m.gguf --device GPU"), "is not a device")
	u.fails(words("perplexity -m m.gguf -f m.gguf -ot exps"), "is not REGEX=DEVICE")
}

func TestMeasuringOnADevice(t *testing.T) {
	u := withLavapipe(t)
	u.random("m.gguf", "q8_0")
	results := decode[[]struct {
		Devices string  `json:"devices"`
		Layers  int     `json:"n_gpu_layers"`
		Rate    float64 `json:"avg_ts"`
		Limit   float64 `json:"limit_read_bytes_s"`
	}](t, u.run(words("bench -m m.gguf -p 0 -n 2 -r 1 -t 1 -b 16 --device Vulkan0 -ngl 0,all -o json")...))
	if len(results) != 2 || results[0].Devices != "none" || results[1].Devices != "Vulkan0" || results[1].Layers != 4 || !(results[1].Rate*results[1].Limit > 0) {
		t.Errorf("got %+v", results)
	}

	u.save("text", "Some words to score, and more.")
	score := u.run(words("perplexity -m m.gguf -f text -c 8 --chunks 1 --device Vulkan0 --against-cpu")...)
	equal(t, "the device rounds in its own way", figure(t, score, `perplexity +(\S+)`) != figure(t, score, `base perplexity +(\S+)`), true)
}

func TestTheRealModelAnswersOnADevice(t *testing.T) {
	checkpoint := testenv.RealModel(t)
	u := withLavapipe(t)
	u.run("convert", checkpoint, "--outfile", "m.gguf", "--outtype", "q8_0")
	u.save("plain.jinja", "{{ messages[0].content }}") // a short prompt, since lavapipe is slow
	reply, log := u.pipe("", "run", "m.gguf", "--device", "Vulkan0", "--chat-template-file", "plain.jinja", "-p", "The capital of France is",
		"-n", "1", "--temp", "0", "-b", "16", "-v")
	contains(t, reply, "Paris")
	contains(t, log, "32 of 32 layers on Vulkan0")
}
