package process

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// MemoryFile returns a path at which a program of this user can read some content until release is called. It needs no
// writable folder.
func MemoryFile(content []byte) (path string, release func(), _ error) {
	fd, err := unix.MemfdCreate("signet", unix.MFD_CLOEXEC)
	if err != nil {
		return "", nil, err
	}
	file := os.NewFile(uintptr(fd), "signet")
	if _, err := file.Write(content); err != nil {
		return "", nil, errors.Join(err, file.Close())
	}
	// /proc may be that of another namespace of processes, in which this one has another id.
	pid, err := os.Readlink("/proc/self")
	if err != nil {
		return "", nil, errors.Join(err, file.Close())
	}
	return fmt.Sprintf("/proc/%s/fd/%d", pid, fd), func() { _ = file.Close() }, nil
}

// OutputIsFull reports whether a write to standard output or standard error would block.
func OutputIsFull() bool {
	files := []unix.PollFd{{Fd: 1, Events: unix.POLLOUT}, {Fd: 2, Events: unix.POLLOUT}}
	ready, err := unix.Poll(files, 0)
	return err == nil && ready < len(files)
}
