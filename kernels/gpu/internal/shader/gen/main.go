//go:build linux

// Command gen compiles the kernels whose text has changed. For that it needs glslang and NVRTC, in the environment that
// HOTSEAT_TEST_GPU_TOOLS names: .ci/setup.d/gpu makes it.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
	"github.com/hotseat/hotseat/kernels/gpu/internal/shader"
)

var tools = os.Getenv("HOTSEAT_TEST_GPU_TOOLS")

func main() {
	only := flag.String("only", "", "compile only the kernels whose TARGET/NAME matches this `pattern`, and leave the others stale")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	for _, target := range shader.Targets {
		if err := update(target, wanted); err != nil {
			log.Fatal(err)
		}
	}
}

func update(target driver.Target, wanted *regexp.Regexp) error {
	old, _ := shader.Unpack(target) // with no archive, all is stale
	archive, stale := shader.Archive{}, map[string]string{}
	for _, k := range shader.All() {
		text, err := k.Text(os.DirFS("source"), target)
		if err != nil {
			return err
		}
		name := k.String()
		if kept, ok := old[name]; ok {
			archive[name] = kept
		}
		if old[name].Digest != shader.Digest(text) && wanted.MatchString(fmt.Sprint(target, "/", name)) {
			stale[name] = text
		}
	}
	if len(stale) == 0 && len(archive) == len(old) {
		return nil
	}

	var mu sync.Mutex
	var compiling errgroup.Group
	compiling.SetLimit(runtime.NumCPU())
	for name, text := range stale {
		compiling.Go(func() error {
			binary, err := compile(target, text)
			if err != nil {
				return explain(fmt.Sprint(target, "_", name), text, err)
			}
			mu.Lock()
			defer mu.Unlock()
			archive[name] = shader.Compiled{Binary: binary, Digest: shader.Digest(text)}
			return nil
		})
	}
	if err := compiling.Wait(); err != nil {
		return err
	}
	file, err := archive.Pack()
	if err != nil {
		return err
	}
	return os.WriteFile(shader.Path(target), file, 0o644)
}

// explain saves the text that the compiler's line numbers refer to.
func explain(name, text string, err error) error {
	path := filepath.Join(os.TempDir(), name+".txt")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		return err
	}
	return fmt.Errorf("compile %s: %w", path, err)
}

func compile(target driver.Target, text string) ([]byte, error) {
	if target != driver.Vulkan && target != driver.VulkanMatrix {
		return compilePTX(target, text)
	}
	out, err := os.CreateTemp("", "*.spv")
	if err != nil {
		return nil, err
	}
	defer os.Remove(out.Name())
	defer out.Close()
	glslang := exec.Command(filepath.Join(tools, "bin", "glslang"), "--target-env", "vulkan1.3", "-g0", "--stdin", "-S", "comp", "-o", out.Name())
	glslang.Stdin = bytes.NewBufferString(text)
	if log, err := glslang.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, log)
	}
	return os.ReadFile(out.Name())
}
