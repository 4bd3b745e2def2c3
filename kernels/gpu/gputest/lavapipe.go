// Package gputest gives tests a GPU on a machine that has none.
package gputest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
)

// Lavapipe makes two builds of Mesa's software driver the only Vulkan devices of this process and its children, under
// the validation layer. Vulkan0 is conda-forge's, with cooperative matrices, and Vulkan1 is Debian's, without.
// It must be called before the process first looks for devices.
func Lavapipe(t testing.TB) {
	t.Helper()
	const manifest = "/share/vulkan/icd.d/lvp_icd.x86_64.json"
	newer, older := os.Getenv("HOTSEAT_TEST_GPU_TOOLS")+manifest, "/usr"+manifest
	layers := filepath.Join(os.Getenv("HOTSEAT_TEST_VULKAN"), "layers")
	for _, path := range []string{newer, older, layers} {
		if _, err := os.Stat(path); err != nil {
			testenv.Missing(t, "needs lavapipe and the validation layer, which .ci/run installs: %v", err)
		}
	}
	for name, value := range map[string]string{
		"VK_DRIVER_FILES":         newer + ":" + older, // the first brings the libraries that all three then share
		"VK_LAYER_PATH":           layers,
		"NODEVICE_SELECT":         "1", // or Mesa reorders them
		"HOTSEAT_VULKAN_VALIDATE": "1",
	} {
		os.Setenv(name, value) //nolint:usetesting // the drivers stay loaded, and parallel tests may call this
	}
}
