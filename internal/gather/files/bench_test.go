package files_test

import (
	"flag"
	"os"
	"testing"

	"example.com/why-pending/internal/gather/files"
)

var benchInput = flag.String("input", "", "the file that BenchmarkRead reads, such as one from e2e/cmd/bigcluster")

func BenchmarkRead(b *testing.B) {
	if *benchInput == "" {
		b.Skip("name a file with -input")
	}
	b.SetBytes(must(os.Stat(*benchInput)).Size())
	b.ReportAllocs()
	for b.Loop() {
		read(b, files.Input{Name: *benchInput}).Snapshot()
	}
}
