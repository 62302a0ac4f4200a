// Command docs writes the generated parts of the manual: docs/causes.md and docs/demo.svg.
package main

//go:generate go run . ../../..

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: docs REPOSITORY")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "docs:", err)
		os.Exit(1)
	}
}

func write(root string) error {
	// The output in the manual is that of a UTF-8 terminal.
	if err := os.Setenv("LC_ALL", "C.UTF-8"); err != nil {
		return err
	}
	files, err := generate(context.Background(), root)
	if err != nil {
		return err
	}
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns what each file should hold.
func generate(ctx context.Context, root string) (map[string]string, error) {
	demo, err := colouredDemo(ctx)
	if err != nil {
		return nil, err
	}
	return map[string]string{
		filepath.Join(root, "docs", "demo.svg"):  picture("$ kubectl why-pending --demo\n" + demo),
		filepath.Join(root, "docs", "causes.md"): causes(),
	}, nil
}
