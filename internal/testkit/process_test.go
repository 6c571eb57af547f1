package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// failures is a test that only notes what would fail it.
type failures struct {
	testing.TB
	text string
}

func (f *failures) Errorf(format string, args ...any) { f.text += fmt.Sprintf(format, args...) }

func TestARaceFailsTheTestThoughTheProcessIsKilled(t *testing.T) {
	SkipIfShort(t)
	var noted failures
	t.Run("a process that reports one in its first run", func(t *testing.T) {
		noted.TB = t
		p := NewProcess(&noted)
		p.Binary = WriteFile(t, filepath.Join(t.TempDir(), "server"), "#!/bin/sh\necho \"$REPORT\" >&2\nexec sleep 600\n")
		OK(t, os.Chmod(p.Binary, 0o700))
		for _, report := range []string{"WARNING: DATA RACE\nWrite at 0x1", "all is well"} {
			p.Env = []string{"REPORT=" + report}
			p.Start()
			AwaitText(t, p.Output, report)
			p.Kill()
		}
	})
	Contains(t, noted.text, "data race", "Write at 0x1")
}
