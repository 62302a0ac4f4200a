package machine

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// State is how much we know of a label.
type State int

// The states of a label.
const (
	// Unknown means that we cannot tell, or that the pool and not the type decides.
	Unknown State = iota
	// Known means that a node of the type has one of the values.
	Known
	// Absent means that no node of the type has the label.
	Absent
)

// Label is what a type says about one label key.
type Label struct {
	State  State
	Values []string
}

func known(values ...string) Label { return Label{State: Known, Values: values} }

// knownOr returns value as a label, or a label in the given state if it is empty.
func knownOr(value string, state State) Label {
	if value == "" {
		return Label{State: state}
	}
	return known(value)
}

// Label returns what flavor f makes of key on a node of this type. Keys that are
// not the type's business, such as the pool's own labels, are Unknown. So are
// the zone, region and capacity type unless a file gave offerings; then they
// hold those of all offerings, available or not.
func (t *Type) Label(f Flavor, key string) Label {
	if value, ok := t.Labels[key]; ok {
		return known(value)
	}
	switch key {
	case corev1.LabelInstanceTypeStable, corev1.LabelInstanceType:
		return known(t.Name)
	case corev1.LabelArchStable, "beta.kubernetes.io/arch":
		return knownOr(t.Arch, Unknown)
	case corev1.LabelTopologyZone:
		return t.offered(func(o Offering) string { return o.Zone })
	case corev1.LabelTopologyRegion:
		return t.offered(func(o Offering) string { return o.Region })
	case capacityTypeLabel:
		return t.offered(func(o Offering) string { return o.CapacityType })
	}
	switch f {
	case KarpenterAWS:
		if name, ok := strings.CutPrefix(key, awsPrefix); ok {
			return t.awsLabel(name)
		}
	case KarpenterAutoMode:
		if key == "eks.amazonaws.com/compute-type" {
			return known("auto")
		}
		if name, ok := strings.CutPrefix(key, autoModePrefix); ok {
			return t.awsLabel(name)
		}
	case KarpenterAzure:
		return t.azureLabel(key)
	case KarpenterKwok, KarpenterOther:
	}
	return Label{}
}

// offered collects one field of the offerings. One that leaves it open makes it Unknown.
func (t *Type) offered(field func(Offering) string) Label {
	var values []string
	for _, o := range t.Offerings {
		values = append(values, field(o))
	}
	slices.Sort(values)
	if len(values) == 0 || values[0] == "" {
		return Label{}
	}
	return known(slices.Compact(values)...)
}
