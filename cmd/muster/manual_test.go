package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

const readme = "../../README.md"

func manualPages() []string {
	pages, _ := filepath.Glob("../../docs/*.md")
	nested, _ := filepath.Glob("../../docs/*/*.md")
	return slices.Concat(pages, nested, []string{readme})
}

// shownCommands lists the lines of a page's shell blocks.
func shownCommands(t *testing.T, page string) (lines []string) {
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(testbed.Read(t, page), -1) {
		lines = append(lines, strings.Split(block[1], "\n")...)
	}
	return lines
}

// The commands run in their order and in one directory, on what one of them installs.
func TestTheReadmesCommandsWork(t *testing.T) {
	// The first command audits any GPU, so its result would depend on that GPU's health.
	testbed.NeedNoGPU(t)
	b := parallelBed(t)
	installed := t.TempDir()
	for _, line := range shownCommands(t, readme) {
		cmd := exec.Command("bash", "-c", line)
		switch {
		case strings.HasPrefix(line, "go test"), strings.Contains(line, "--cluster"), strings.Contains(line, "--hosts"):
			continue
		case strings.HasPrefix(line, "go run"), strings.HasPrefix(line, ".ci/build"):
			line = strings.Replace(line, "~/.local/bin", installed, 1)
			if strings.HasPrefix(line, "go run") {
				line += " --output-dir " + b.path("runs")
			}
			cmd = exec.Command("bash", "-c", line)
			// The checkout may be another user's, whom git would not trust.
			cmd.Dir, cmd.Env = "../..", append(os.Environ(), "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*")
		default:
			cmd.Dir, cmd.Env = b.dir, append(b.env, "PATH="+installed+":"+os.Getenv("PATH"))
		}
		if printed, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", line, err, printed)
		}
	}
	if reports, _ := filepath.Glob(b.path("runs/*/report.html")); len(reports) != 1 || !strings.Contains(testbed.Read(t, reports[0]), "Passed") {
		t.Errorf("none of %q says that the run passed", reports)
	}
	b.muster("validate", "site/config.yaml", "--cluster", "site/cluster.yaml").exits(0)
}

func TestTheManualShowsOnlyFlagsThatExist(t *testing.T) {
	b := parallelBed(t)
	command, flag := regexp.MustCompile(`\bmuster ([a-z]+)( [^#|]*)?`), regexp.MustCompile(` (--?[a-zA-Z][a-z_-]*)`)
	for _, page := range manualPages() {
		for _, line := range shownCommands(t, page) {
			shown := command.FindStringSubmatch(line)
			if shown == nil || strings.HasPrefix(line, "ln ") || strings.Contains(line, "/muster ") || strings.HasPrefix(line, "GOARCH") {
				continue
			}
			help := b.muster(shown[1], "--help").exits(0).stdout
			for _, name := range flag.FindAllStringSubmatch(shown[2], -1) {
				if !regexp.MustCompile(` ` + name[1] + `[ ,]`).MatchString(help) {
					t.Errorf("%s: %s has no %s", page, shown[1], name[1])
				}
			}
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	link, heading := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation := regexp.MustCompile(`[^a-z0-9 _-]`)
	for _, page := range manualPages() {
		for _, parts := range link.FindAllStringSubmatch(testbed.Read(t, page), -1) {
			target := page
			if parts[1] != "" {
				target = filepath.Join(filepath.Dir(page), parts[1])
			}
			found := parts[2] == ""
			for _, title := range heading.FindAllStringSubmatch(testbed.Read(t, target), -1) {
				found = found || strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == parts[2]
			}
			if !found {
				t.Errorf("%s: there is no %s", page, parts[0])
			}
		}
	}
}

func TestTheManualsConfigsAreValid(t *testing.T) {
	b := parallelBed(t)
	wholeConfig := regexp.MustCompile("(?s)```yaml\n(rccl:.*?)```")
	for _, page := range []string{"guides/regression.md", "reference/config.md", "reference/diagnosis.md", "reference/stages.md"} {
		examples := wholeConfig.FindAllStringSubmatch(testbed.Read(t, "../../docs/"+page), -1)
		if len(examples) == 0 {
			t.Errorf("%s shows no config", page)
		}
		for _, example := range examples {
			b.muster("validate", b.write("example.yaml", example[1]), "--hosts", "gpu[01-16]").exits(0)
		}
	}
}

func TestTheManualListsEveryCommand(t *testing.T) {
	help := parallelBed(t).muster("--help").exits(0).stdout
	commands := regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z]`).FindAllStringSubmatch(help, -1)
	if len(commands) == 0 {
		t.Fatalf("the help lists no command:\n%s", help)
	}
	page := testbed.Read(t, "../../docs/reference/commands.md")
	for _, command := range commands {
		if name := command[1]; name != "help" && !strings.Contains(page, "\n| `"+name+"` |") {
			t.Errorf("commands.md has no row for %s", name)
		}
	}
}
