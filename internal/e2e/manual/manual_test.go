// Package manual tests the Markdown pages. It takes their commands, requests and code from the pages themselves, and runs
// them against the real binary, on ports of its own. A block that nothing here runs fails TestEveryBlockIsRun.
package manual

import (
	"slices"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

func TestMain(m *testing.M) {
	natstest.Main()
	testkit.Main(m)
}

// step does one thing that a page says, and checks its effect.
type step func(*shell)

// stepsOf returns what TestPages does for a block, which is nothing if another test has it. It fails the test if none does.
func stepsOf(t *testing.T, b block) (steps []step) {
	t.Helper()
	switch {
	case b.page == "docs/terminal.md": // TestTerminalManual, in package clients, runs each `$ ethpush` there and compares its output
		if lines := b.commands(); b.lang != "console" || len(lines) == 0 || len(lines) != strings.Count(b.text, "$ ethpush ") {
			t.Errorf("%s: TestTerminalManual runs only `$ ethpush` in a console block", b)
		}
	case b.lang == "sh" || b.lang == "console":
		for _, line := range b.commands() {
			steps = append(steps, commandStep(t, b, line))
		}
	case b.lang == "json" && b.page == recipesPage:
		if recipes[b.section] == nil {
			t.Errorf("%s: no test follows this recipe: add one to recipes", b)
		}
	case b.lang == "json":
		for _, value := range b.values(t) {
			steps = append(steps, jsonStep(t, b, value))
		}
	case slices.Contains([]string{"go", "js", "ts"}, b.lang):
		for _, paragraph := range b.paragraphs() {
			if !isInAProgram(t, paragraph) {
				t.Errorf("%s: no program in testdata has this code:\n%s", b, paragraph)
			}
		}
	case strings.Contains(b.text, "──") || strings.Contains(b.text, "─▶"): // a diagram
	default:
		steps = append(steps, textStep(t, b))
	}
	return steps
}

func TestEveryBlockIsRun(t *testing.T) {
	blocks := 0
	for _, p := range pages() {
		for _, b := range p.blocks {
			stepsOf(t, b)
			blocks++
		}
	}
	if blocks == 0 {
		t.Error("no page has a block")
	}
}

// TestPages goes through each page from top to bottom, in one shell.
func TestPages(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for _, p := range pages() {
		if len(p.blocks) == 0 {
			continue
		}
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			s := newShell(t)
			for _, b := range p.blocks {
				for _, do := range stepsOf(t, b) {
					if t.Failed() {
						return
					}
					t.Log("at", b)
					do(s)
				}
			}
		})
	}
}
