package sku

import (
	"cmp"
	"regexp"
	"strconv"
)

// customName matches [SERIES-]custom-VCPUS-MIB[-ext]. E2 may name a shared core in place of VCPUS.
var customName = regexp.MustCompile(`^(?:([a-z0-9]+)-)?custom-([1-9]\d{0,2}|micro|small|medium)-([1-9]\d{2,6})(-ext)?$`)

// customSeries lists the Google Cloud series that have custom types, with their largest vCPU count.
var customSeries = map[string]int{"n1": 96, "n2": 128, "n2d": 224, "n4": 80, "n4d": 96, "n4a": 64, "e2": 32, "g2": 96}

// l4Count is the number of GPUs that comes with each vCPU count that G2 allows.
var l4Count = map[int]int{4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}

// gcpCustom reads the size of a custom type out of its lower-case name.
func gcpCustom(name string) (Machine, bool) {
	match := customName.FindStringSubmatch(name)
	if match == nil {
		return Machine{}, false
	}
	series := cmp.Or(match[1], "n1")
	m := Machine{Name: name, Cloud: "gcp", Arch: "amd64"}
	m.MemoryMiB, _ = strconv.Atoi(match[3]) // the pattern admits only digits
	var err error
	if m.VCPU, err = strconv.Atoi(match[2]); err != nil {
		if series != "e2" {
			return Machine{}, false
		}
		m.VCPU = 2 // a shared core shows as two
	}
	if m.VCPU > customSeries[series] || m.MemoryMiB%256 != 0 {
		return Machine{}, false
	}
	switch series {
	case "n4a":
		m.Arch = "arm64"
	case "g2":
		if m.GPUs = l4Count[m.VCPU]; m.GPUs == 0 {
			return Machine{}, false
		}
	}
	return m, true
}
