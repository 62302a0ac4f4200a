package sku

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A table lists one cloud's machine types, a series to a line:
//
//	PATTERN[,PATTERN...]  ARCH  GIB_PER_VCPU  SIZE...
//
// Each SIZE takes the place of the * in each pattern. It is written
// [TEXT=]VCPUS[/GIB[/GPUS]]: TEXT is what the name holds where that is not the
// vCPU count, and GIB overrides the series' ratio, which is - if there is none.
// VCPUS written as 8-4 is a constrained size: the memory of 8 vCPUs, 4 usable.
type table struct {
	cloud, prefix, text string
}

func (t table) expand() ([]Machine, error) {
	var machines []Machine
	for line := range strings.Lines(t.text) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if len(fields) < 4 {
			return nil, fmt.Errorf("%s: series %s has no size", t.cloud, fields[0])
		}
		for _, size := range fields[3:] {
			text, m, err := parseSize(size, fields[2])
			if err != nil {
				return nil, fmt.Errorf("%s: series %s, size %s: %w", t.cloud, fields[0], size, err)
			}
			m.Cloud, m.Arch = t.cloud, fields[1]
			for pattern := range strings.SplitSeq(fields[0], ",") {
				m.Name = t.prefix + strings.Replace(pattern, "*", text, 1)
				machines = append(machines, m)
			}
		}
	}
	return machines, nil
}

// parseSize returns the text that stands for a size in a name, and its figures.
func parseSize(size, ratio string) (string, Machine, error) {
	text, figures, named := strings.Cut(size, "=")
	if !named {
		figures = size
	}
	parts := strings.Split(figures, "/")
	if !named {
		text = parts[0]
	}
	nominal, usable, constrained := strings.Cut(parts[0], "-")
	if !constrained {
		usable = nominal
	}
	var errs error
	number := func(s string) float64 {
		f, err := strconv.ParseFloat(s, 64)
		errs = errors.Join(errs, err)
		return f
	}
	m := Machine{VCPU: int(number(usable))}
	if len(parts) > 1 {
		m.MemoryMiB = int(math.Round(number(parts[1]) * 1024))
	} else {
		m.MemoryMiB = int(math.Round(number(nominal) * number(ratio) * 1024))
	}
	if len(parts) > 2 {
		m.GPUs = int(number(parts[2]))
	}
	return text, m, errs
}
