package shader

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
)

func unpack(t *testing.T, target driver.Target) Archive {
	archive, err := Unpack(target)
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

func TestArchivesAreCurrent(t *testing.T) {
	for _, target := range Targets {
		archive := unpack(t, target)
		if len(archive) != len(All()) {
			t.Errorf("%s has %d kernels, not %d", target, len(archive), len(All()))
		}
		for _, k := range All() {
			text, err := k.Text(os.DirFS("source"), target)
			if err != nil || archive[k.String()].Digest != Digest(text) {
				t.Fatalf("%s's %v is stale: run go generate; error: %v", target, k, err)
			}
		}
	}
}

func TestArgumentsFitAndBeginWithTheScratch(t *testing.T) {
	for source, args := range arguments {
		if structure := reflect.TypeOf(args); structure.Size() > driver.MaxArguments || structure.Field(0).Name != "Scratch" {
			t.Errorf("%s takes %d bytes, beginning with %s", source, structure.Size(), structure.Field(0).Name)
		}
	}
}

func tool(t *testing.T, name string) string {
	path, err := exec.LookPath(filepath.Join(os.Getenv("HOTSEAT_TEST_GPU_TOOLS"), "bin", name))
	if err != nil {
		testenv.Missing(t, "needs %s, which .ci/run installs: %v", name, err)
	}
	return path
}

// oneModule joins an archive's PTX, since starting the assembler takes longer than a kernel does.
func oneModule(archive Archive) string {
	const entry = ".visible .entry"
	var fullestHeader string // not all declare the shared memory
	var bodies strings.Builder
	for name, kernel := range archive {
		header, body, _ := strings.Cut(string(kernel.Binary), entry)
		if len(header) > len(fullestHeader) {
			fullestHeader = header
		}
		bodies.WriteString(entry + strings.NewReplacer("run(", name+"(", "run_param", name+"_param").Replace(body))
	}
	return fullestHeader + bodies.String()
}

func TestEveryKernelAssemblesForEveryCard(t *testing.T) {
	ptxas := tool(t, "ptxas")
	for card, target := range map[string]driver.Target{"sm_75": driver.SM75, "sm_80": driver.SM80, "sm_86": driver.SM80, "sm_89": driver.SM80, "sm_90a": driver.SM90A} {
		t.Run(card, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "all.ptx")
			if err := os.WriteFile(path, []byte(oneModule(unpack(t, target))), 0o644); err != nil {
				t.Fatal(err)
			}
			if out, err := exec.Command(ptxas, "--opt-level=0", "--gpu-name", card, path, "-o", os.DevNull).CombinedOutput(); err != nil {
				t.Errorf("%v\n%.2000s", err, out)
			}
		})
	}
}
