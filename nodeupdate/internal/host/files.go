package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/nodekiln/kiln/nodeupdate/internal/atomicfile"
)

// WriteFile replaces a file of the host atomically, and creates its directory.
func (m Machine) WriteFile(hostPath string, content []byte, mode fs.FileMode) error {
	if err := m.MakeDir(filepath.Dir(hostPath)); err != nil {
		return err
	}
	return atomicfile.Write(m.Path(hostPath), content, mode)
}

// MakeDir is os.MkdirAll on the host, with mode 0755 whatever the daemon's umask.
func (m Machine) MakeDir(hostPath string) error {
	dir := m.Path(hostPath)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || hostPath == "/" {
		return err
	}
	if err := m.MakeDir(filepath.Dir(hostPath)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// RemoveFile removes a file of the host, if it is there.
func (m Machine) RemoveFile(hostPath string) error {
	if err := os.Remove(m.Path(hostPath)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Has says whether the host has a path. A link is not followed: an absolute target means nothing outside the host.
func (m Machine) Has(hostPath string) bool {
	_, err := os.Lstat(m.Path(hostPath))
	return err == nil
}

// HasProgram says whether the host's image has a program.
func (m Machine) HasProgram(name string) bool {
	return m.Has("/usr/bin/"+name) || m.Has("/usr/sbin/"+name)
}

// Find gives the CommandPath of the first file that a deployment has, or nothing. No link leads out of the tree.
func (m Machine) Find(tree string, names ...string) (string, error) {
	for _, name := range names {
		path, err := securejoin.SecureJoin(tree, name)
		if err != nil {
			return "", err
		}
		if _, err := os.Stat(path); err == nil {
			return m.CommandPath(path), nil
		}
	}
	return "", nil
}
