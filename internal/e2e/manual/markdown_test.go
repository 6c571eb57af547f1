package manual

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

// page is a Markdown file.
type page struct {
	path   string // from the repository's root
	blocks []block
	prose  string // all that is outside the blocks
}

// block is a fenced block.
type block struct {
	page, section string // the section is the nearest heading of the second level
	line          int
	lang, text    string
}

func (b block) String() string { return fmt.Sprintf("%s:%d", b.page, b.line) }

// pages has every page of the repository.
var pages = sync.OnceValue(func() (all []page) {
	repo := os.DirFS(testkit.RepoPath())
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			all = append(all, parsePage(name, string(testkit.Must(fs.ReadFile(repo, name)))))
		}
		return nil
	})
	return testkit.Must(all, err)
})

func parsePage(name, text string) page {
	p, section, inBlock := page{path: name}, "", false
	for i, line := range strings.Split(text, "\n") {
		lang, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence:
			if inBlock = !inBlock; inBlock {
				p.blocks = append(p.blocks, block{page: name, section: section, line: i + 1, lang: lang})
			}
		case inBlock:
			p.blocks[len(p.blocks)-1].text += line + "\n"
		default:
			if heading, is := strings.CutPrefix(line, "## "); is {
				section = heading
			}
			p.prose += line + "\n"
		}
	}
	return p
}

func pageAt(name string) (page, bool) {
	i := slices.IndexFunc(pages(), func(p page) bool { return p.path == name })
	if i < 0 {
		return page{}, false
	}
	return pages()[i], true
}

// findBlock returns the first block of a page that has some text.
func findBlock(name, text string) (block, error) {
	p, _ := pageAt(name)
	i := slices.IndexFunc(p.blocks, func(b block) bool { return strings.Contains(b.text, text) })
	if i < 0 {
		return block{}, fmt.Errorf("%s has no block with %q", name, text)
	}
	return p.blocks[i], nil
}

func (b block) paragraphs() []string { return strings.Split(strings.TrimSpace(b.text), "\n\n") }

// values returns the JSON values of a block, which has one to a paragraph.
func (b block) values(t *testing.T) (values []string) {
	t.Helper()
	for _, text := range b.paragraphs() {
		if err := json.Compact(new(bytes.Buffer), []byte(text)); err != nil {
			t.Fatalf("%s: %v", b, err)
		}
		values = append(values, text)
	}
	return values
}

func decode[T any](text string) (value T) {
	err := json.Unmarshal([]byte(text), &value)
	return testkit.Must(value, err)
}
