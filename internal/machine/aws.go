package machine

import (
	_ "embed"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ec2Table is tab-separated. Its header names the columns: name, price, pods,
// then instance labels and, where the name has a slash, extended resources.
//
//go:embed data/ec2.tsv
var ec2Table string

// addEC2Details gives the AWS types their prices and their EC2 records.
func addEC2Details(types map[string]*Type) {
	var header []string
	for line := range strings.Lines(ec2Table) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		cells := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		if header == nil {
			header = cells
		} else if t := types[cells[0]]; t != nil {
			t.Price, _ = strconv.ParseFloat(cells[1], 64) // an empty cell is an unknown price
			t.EC2 = ec2Row(header, cells)
		}
	}
}

func ec2Row(header, cells []string) *EC2 {
	e := &EC2{Labels: map[string]string{}}
	e.Pods, _ = strconv.Atoi(cells[2])
	for i := 3; i < len(cells); i++ {
		switch {
		case cells[i] == "":
		case strings.Contains(header[i], "/"):
			if e.Devices == nil {
				e.Devices = Resources{}
			}
			e.Devices[corev1.ResourceName(header[i])], _ = strconv.ParseInt(cells[i], 10, 64)
		default:
			e.Labels[header[i]] = cells[i]
		}
	}
	return e
}

// awsFamily finds the category and generation as Karpenter does: u and 1 in u-6tb1.
var awsFamily = regexp.MustCompile(`^([a-z]+)(?:-\d+tb)?(\d+)`)

// awsLabel returns the instance label with this name, less its prefix.
func (t *Type) awsLabel(name string) Label {
	family, size, _ := strings.Cut(t.Name, ".")
	switch name {
	case "family":
		return known(family)
	case "size":
		return knownOr(size, Unknown)
	case "category", "generation":
		match := awsFamily.FindStringSubmatch(family)
		switch {
		case match == nil:
			return Label{State: Absent}
		case name == "category":
			return known(match[1])
		}
		return known(match[2])
	case "cpu":
		return known(strconv.Itoa(t.VCPU))
	case "memory":
		return known(strconv.Itoa(t.MemoryMiB))
	case "capability-flex":
		return known(strconv.FormatBool(strings.Contains(family, "-flex")))
	case "tenancy":
		return known("dedicated", "default")
	}
	return t.recordedLabel(name)
}

// recordedLabel returns an instance label that only the EC2 record can give.
func (t *Type) recordedLabel(name string) Label {
	var labels map[string]string
	if t.EC2 != nil {
		labels = t.EC2.Labels
	}
	value, ok := labels[name]
	switch {
	case ok:
		return known(value)
	case name == "gpu-count" && t.GPUs > 0:
		return known(strconv.Itoa(t.GPUs))
	case strings.HasPrefix(name, "gpu-") && t.GPUs == 0:
		return Label{State: Absent}
	case labels["encryption-in-transit-supported"] == "": // every whole record has this
		return Label{}
	case name == "hypervisor": // bare metal
		return known("")
	case name == "network-bandwidth" || !slices.Contains(ec2Labels, name):
		return Label{}
	}
	return Label{State: Absent}
}

func awsExcludes(t *Type, autoMode bool) string {
	family, size, _ := strings.Cut(t.Name, ".")
	switch {
	case strings.HasPrefix(family, "mac"):
		return "it runs only macOS"
	case slices.Contains([]string{"t1", "m1", "m2", "c1"}, family) && autoMode:
		return "it is of a retired generation"
	case autoMode && t.VCPU < 2:
		return "it has fewer than 2 vCPUs"
	case autoMode && slices.Contains([]string{"nano", "micro", "small"}, size):
		return "it is a " + size + " size"
	}
	return ""
}
