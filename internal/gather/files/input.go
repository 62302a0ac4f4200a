package files

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An Input is a file, a folder or a stream.
type Input struct {
	// Name is the path to open or, if Reader is set, what messages call it.
	Name   string
	Reader io.Reader
}

// Text opens a file or stream as UTF-8 text: it undoes gzip and UTF-16, and drops a byte order mark.
func Text(in Input) (io.ReadCloser, error) {
	raw, err := in.open()
	if err != nil {
		return nil, err
	}
	r := bufio.NewReader(raw)
	if head, _ := r.Peek(2); bytes.Equal(head, []byte{0x1f, 0x8b}) {
		z, err := gzip.NewReader(r)
		if err != nil {
			raw.Close()
			return nil, fmt.Errorf("%s: %w", in.Name, err)
		}
		r = bufio.NewReader(z)
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(r, unicode.BOMOverride(transform.Nop)), raw}, nil
}

func (in Input) open() (io.ReadCloser, error) {
	if in.Reader != nil {
		return io.NopCloser(in.Reader), nil
	}
	f, err := os.Open(in.Name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: %w", in.Name, pathErr.Err)
	}
	return f, err
}
