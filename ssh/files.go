package ssh

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// Limits on the files that are read, far above real use, so that a wrong path is refused at once.
const (
	maxKeyBytes = 1 << 20
	// maxConfigBytes applies to ssh.config_file, and maxOutputBytes to what ssh -G or a KnownHostsCommand prints.
	maxConfigBytes     = 4 << 20
	maxOutputBytes     = 4 << 20
	maxKnownHostsBytes = 128 << 20
	// pipeTimeout bounds the wait for a file that is a pipe.
	pipeTimeout = 10 * time.Second
)

func tooLargeError(limit int64) error {
	return fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
}

// readKeyText reads a key or a certificate. It does not wait for a pipe that has no writer.
func readKeyText(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_ = file.SetReadDeadline(time.Now().Add(pipeTimeout)) // a regular file has no deadlines
	content, err := io.ReadAll(io.LimitReader(file, maxKeyBytes+1))
	if len(content) > maxKeyBytes {
		return nil, tooLargeError(maxKeyBytes)
	}
	return content, err
}

// checkFile guards a file that a library will open by its path and read without a limit.
func checkFile(path string, limit int64) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	null, _ := os.Stat(os.DevNull)
	switch {
	case os.SameFile(info, null):
		return nil
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() > limit:
		return tooLargeError(limit)
	}
	return nil
}
