package tools

import (
	"os"
	"os/exec"
	"path/filepath"
)

// ReleasePath returns a PATH that has goreleaser and syft: this process's, with a copy from conda-forge added if it lacks one.
func ReleasePath() (string, error) {
	_, noReleaser := exec.LookPath("goreleaser")
	_, noSyft := exec.LookPath("syft")
	if noReleaser == nil && noSyft == nil {
		return os.Getenv("PATH"), nil
	}
	dir, err := cached("release", func(dir string) error {
		if exists(filepath.Join(dir, "bin", "goreleaser")) && exists(filepath.Join(dir, "bin", "syft")) {
			return nil
		}
		return install(dir, "goreleaser=2", "syft=1")
	})
	return os.Getenv("PATH") + string(filepath.ListSeparator) + filepath.Join(dir, "bin"), err
}

// Krew returns the path of krew. The first call on a machine compiles it.
func Krew() (string, error) {
	const version = "v0.4.3"
	dir, err := cached("krew-"+version, func(dir string) error {
		if exists(filepath.Join(dir, "krew")) {
			return nil
		}
		cmd := exec.Command("go", "install", "sigs.k8s.io/krew/cmd/krew@"+version)
		cmd.Env = append(cmd.Environ(), "GOWORK=off", "GOBIN="+dir)
		_, err := output(cmd)
		return err
	})
	return filepath.Join(dir, "krew"), err
}
