package manual

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

var (
	aLink       = regexp.MustCompile(`\]\(([^):\s]+)\)`) // not one with a scheme
	aHeading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	aSpan       = regexp.MustCompile("`([^`]+)`")
	aRemark     = regexp.MustCompile(`# (?:or: )?(ethpush .*)`)
	aFlag       = regexp.MustCompile(` (--[a-z-]+)`)
	aTestName   = regexp.MustCompile(`(?m)^func (Test|Benchmark)\w+`)
)

// anchors returns those that GitHub makes of the page's headings.
func (p page) anchors() (anchors []string) {
	for _, heading := range aHeading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestLinks(t *testing.T) {
	for _, p := range pages() {
		for _, link := range aLink.FindAllStringSubmatch(p.prose, -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := p.path
			if file != "" {
				target = path.Join(path.Dir(p.path), file)
			}
			if _, err := os.Stat(testkit.RepoPath(target)); err != nil {
				t.Errorf("%s links to %s, which isn't there", p.path, link[1])
			} else if linked, _ := pageAt(target); anchor != "" && !slices.Contains(linked.anchors(), anchor) {
				t.Errorf("%s links to %s, which is no heading", p.path, link[1])
			}
		}
	}
}

// A command in a sentence, a table or a comment has placeholders, or takes minutes. What it names must exist.
func TestCommandsInProse(t *testing.T) {
	t.Parallel()
	for _, p := range pages() {
		found := aSpan.FindAllStringSubmatch(p.prose, -1)
		for _, b := range p.blocks {
			found = append(found, aRemark.FindAllStringSubmatch(b.text, -1)...)
		}
		t.Run(p.path, func(t *testing.T) {
			for _, span := range found {
				switch line := strings.Join(strings.Fields(span[1]), " "); {
				case startsWith(`ethpush [a-z]`, line):
					checkFlags(t, line)
				case startsWith(`make [a-z-]+$`, line):
					dryRun(t, line)
				case startsWith(`(go test )?\./\S+ .*-(run|bench) `, line):
					checkSelection(t, line)
				}
			}
		})
	}
}

func help(t *testing.T, command ...string) string {
	t.Helper()
	return testkit.Run(t, "", testkit.Binary(t), append(command, "--help")...)
}

// checkFlags checks that ethpush has a line's command, and that command its flags.
func checkFlags(t *testing.T, line string) {
	t.Helper()
	command, usage := []string{}, help(t)
	for _, word := range strings.Fields(line)[1:] {
		if !strings.Contains(usage, "\nCOMMANDS:") || !aWord.MatchString(word) {
			break
		}
		command = append(command, word)
		usage = help(t, command...)
	}
	for _, flag := range aFlag.FindAllStringSubmatch(line, -1) {
		if !regexp.MustCompile(`(?m)^ +` + flag[1] + `[ ,]`).MatchString(usage) {
			t.Errorf("`%s`: there is no such flag as %s", line, flag[1])
		}
	}
}

// dryRun returns what a `make` would do.
func dryRun(t *testing.T, line string) string {
	t.Helper()
	return testkit.Run(t, testkit.RepoPath(), "make", append(strings.Fields(line)[1:], "--dry-run")...)
}

// checkSelection checks that the -bench of a `go test`, or else its -run, selects something.
func checkSelection(t *testing.T, line string) {
	t.Helper()
	kind, pattern := "Benchmark", flagValue(line, "-bench")
	if pattern == "" {
		kind, pattern = "Test", flagValue(line, "-run")
	}
	pattern, _, _ = strings.Cut(strings.NewReplacer("'", "", `\|`, "|").Replace(pattern), "/")
	for _, dir := range strings.Fields(line) {
		if !strings.HasPrefix(dir, "./") {
			continue
		}
		var names []string
		for _, file := range testkit.Must(filepath.Glob(testkit.RepoPath(dir, "*_test.go"))) {
			names = append(names, aTestName.FindAllString(string(testkit.Must(os.ReadFile(file))), -1)...)
		}
		if !slices.ContainsFunc(names, func(name string) bool {
			return strings.HasPrefix(name, "func "+kind) && regexp.MustCompile(pattern).MatchString(strings.TrimPrefix(name, "func "))
		}) {
			t.Errorf("`%s` selects nothing in %s", line, dir)
		}
	}
}
