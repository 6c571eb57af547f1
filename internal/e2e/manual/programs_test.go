package manual

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/ethpush/ethpush/internal/testkit"
)

// The pages' code is put into the programs in testdata, which supply what it takes for granted, and print what it gets.
// There, {{code PAGE TEXT}} is the block that has that text, and {{paragraph PAGE TEXT}} only its part between blank lines.

const (
	goSetup  = `go mod (edit|tidy)\b`
	npmSetup = `npm (ci && npm pack|install viem)\b`
)

// programs returns the files that a template defines, by their names.
func programs(t *testing.T, file string) map[string]string {
	t.Helper()
	templates := template.Must(template.New("").Funcs(template.FuncMap{
		"code": func(page, text string) (string, error) {
			b, err := findBlock(page, text)
			return b.text, err
		},
		"paragraph": func(page, text string) (string, error) {
			b, err := findBlock(page, text)
			return strings.Join(slices.DeleteFunc(b.paragraphs(), func(p string) bool { return !strings.Contains(p, text) }), "\n\n"), err
		},
	}).ParseFiles(filepath.Join("testdata", file)))
	files := map[string]string{}
	for _, defined := range templates.Templates() {
		if name := defined.Name(); name != file && strings.Contains(name, ".") {
			var text strings.Builder
			testkit.OK(t, defined.Execute(&text, nil))
			files[name] = text.String()
		}
	}
	return files
}

func isInAProgram(t *testing.T, code string) bool {
	t.Helper()
	return strings.Contains(fmt.Sprint(programs(t, "go.tmpl"), programs(t, "typescript.tmpl")), code)
}

func (s *shell) writePrograms(file string) {
	for name, text := range programs(s.t, file) {
		testkit.WriteFile(s.t, filepath.Join(s.dir, name), s.localize(text))
	}
}

// setup returns the lines, in any page, that start with a pattern.
func setup(pattern string) (lines []string) {
	for _, p := range pages() {
		for _, b := range p.blocks {
			lines = append(lines, slices.DeleteFunc(b.commands(), func(line string) bool { return !startsWith(pattern, line) })...)
		}
	}
	return lines
}

func TestGoPrograms(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	s := newShell(t)
	s.writePrograms("go.tmpl")
	s.run(fmt.Sprintf("cp %q . && go mod init example.com/wallet", testkit.RepoPath("go.sum"))) // so that it needs no checksum database
	for _, line := range setup(goSetup) {
		// With -e, tidy does without the modules that only the tests of our dependencies need.
		s.run("GOFLAGS=-e " + strings.ReplaceAll(line, "/path/to/clone", testkit.RepoPath()))
	}
	s.run("go build -ldflags=-w -o program")

	s.recalls("./program history")
	for _, name := range []string{"receipts", "list", "webhook"} {
		s.follows(s.start("./program " + name)).stop()
	}
	s.waitsForAReplacement("./program wait")
}

func TestTypeScriptPrograms(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	s := newShell(t)
	modules := filepath.Dir(testkit.NPMPath(t, "viem"))
	s.writePrograms("typescript.tmpl")
	// Packing writes to the clone, so it is done in a copy. What the registry would give is linked from the checkout.
	s.run(fmt.Sprintf("mkdir clone && cd %q && cp -R package.json package-lock.json sdk %q", testkit.RepoPath(), s.dir+"/clone"))
	offline := strings.NewReplacer(
		"npm ci", "cd clone && npm ci --dry-run --ignore-scripts && ln -s "+modules+" .", "/path/to/clone", "./clone",
		" viem ", fmt.Sprintf(" --ignore-scripts --no-audit %s/viem %[1]s/isows %[1]s/standardwebhooks ", modules))
	for _, line := range setup(npmSetup) {
		s.run(offline.Replace(line))
	}
	s.run(fmt.Sprintf("%s/.bin/tsc --strict --skipLibCheck --target es2022 --module nodenext --typeRoots %[1]s/@types --types node *.mts", modules))

	s.follows(s.recalls("node readme.mjs")).stop()
	s.recalls("node history.mjs").stop()
	for _, name := range []string{"updates", "list", "receiver", "webhook"} {
		s.follows(s.start("node " + name + ".mjs")).stop()
	}
	s.waitsForAReplacement("node wait.mjs")
}

// waitsForAReplacement has a program wait for a transaction that was never mined, since the same payment took its nonce at another price.
func (s *shell) waitsForAReplacement(line string) {
	nonce := testkit.Result[string](s.t, s.devAddr(), "eth_getTransactionCount", payer, "latest")
	paid := s.pay()
	testkit.Contains(s.t, s.run(fmt.Sprint(line, " ", payer, " ", nonce, " ", paid.wei)), paid.hash.Hex())
}
