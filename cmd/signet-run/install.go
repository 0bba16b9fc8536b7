package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// install copies this program into a folder. It renames the copy into place, because an init container can run again
// while the earlier copy is in use.
func install(dir string) error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.CreateTemp(dir, ".signet-run-*")
	if err != nil {
		return fmt.Errorf("cannot install into %s: %w", dir, err)
	}
	defer os.Remove(target.Name())
	_, err = io.Copy(target, source)
	// The controller's container may run as another user.
	if err := errors.Join(err, target.Chmod(0o755), target.Close()); err != nil {
		return fmt.Errorf("cannot install into %s: %w", dir, err)
	}
	return os.Rename(target.Name(), filepath.Join(dir, "signet-run"))
}
