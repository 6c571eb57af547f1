package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
)

// Save has the server that runs in dataDir write a backup. The file appears whole or not
// at all, and only its owner can read it. It replaces an earlier backup, but no other file.
func Save(ctx context.Context, dataDir, path string) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if err := ask(ctx, dataDir, http.MethodGet, nil, partial); err != nil {
		return err
	}
	if err := errors.Join(partial.Sync(), verifyFile(partial)); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

func checkReplaceable(path string) error {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	} else if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; give a file's name", path)
	}
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()
	if _, err := newReader(old); err != nil {
		return fmt.Errorf("will not replace %s: %w", path, err)
	}
	return nil
}

// verifyFile leaves the file at its start.
func verifyFile(file *os.File) error {
	_, err := file.Seek(0, io.SeekStart)
	if err == nil {
		err = verify(file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return err
}

// Load has the server that runs in dataDir restore a backup. It sends nothing of one that is damaged.
func Load(ctx context.Context, dataDir, path string) (restored Restored, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return restored, err
	}
	defer file.Close()
	var reply bytes.Buffer
	if err = verifyFile(file); err == nil {
		err = ask(ctx, dataDir, http.MethodPut, file, &reply)
	}
	if err == nil {
		err = json.Unmarshal(reply.Bytes(), &restored)
	}
	if err != nil {
		return restored, fmt.Errorf("cannot restore %s: %w", path, err)
	}
	return restored, nil
}
