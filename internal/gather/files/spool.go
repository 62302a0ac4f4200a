package files

import (
	"bytes"
	"compress/flate"
	"io"
)

// A spool holds bytes until something later in the input says how to read them.
// They stay in memory, where no secret of theirs is left behind, and past the first MiB they are compressed.
type spool struct {
	plain, packed bytes.Buffer
	packer        *flate.Writer
}

func (s *spool) Write(p []byte) (int, error) {
	if s.packer == nil && s.plain.Len() < 1<<20 {
		return s.plain.Write(p)
	}
	if s.packed.Len() > maxHeld {
		return 0, overLimit("the compressed size of a log, or of a list that names its kind last,", maxHeld>>20, "MiB")
	}
	if s.packer == nil {
		s.packer, _ = flate.NewWriter(&s.packed, flate.BestSpeed) // the level is valid
	}
	return s.packer.Write(p)
}

func (s *spool) empty() bool { return s.plain.Len() == 0 }

// replay returns what was written, once.
func (s *spool) replay() io.Reader {
	if s.packer == nil {
		return &s.plain
	}
	s.packer.Close()
	return io.MultiReader(&s.plain, flate.NewReader(&s.packed))
}
