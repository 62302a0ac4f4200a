package machine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/sku"
)

// maxFigure is above any real count of vCPUs, GPUs or MiB, and keeps sums of bytes from overflowing.
const maxFigure = 1 << 30

// validate checks a type from a file, which may leave out what the embedded catalog knows.
func (t *Type) validate() error {
	embedded, _ := sku.Default().Lookup(t.Name)
	switch {
	case min(t.VCPU, t.MemoryMiB, t.GPUs) < 0 || max(t.VCPU, t.MemoryMiB, t.GPUs) > maxFigure:
		return fmt.Errorf("vcpu %d, memoryMiB %d or gpus %d is out of range", t.VCPU, t.MemoryMiB, t.GPUs)
	case cmp.Or(t.VCPU, embedded.VCPU) == 0 || cmp.Or(t.MemoryMiB, embedded.MemoryMiB) == 0:
		return errors.New("it is not in the embedded catalog, so it needs vcpu and memoryMiB")
	case !slices.Contains([]Cloud{"", Azure, AWS, GCP}, t.Cloud):
		return fmt.Errorf("cloud is %q: want azure, aws or gcp, or leave it out", t.Cloud)
	case !slices.Contains([]string{"", amd64, arm64}, t.Arch):
		return fmt.Errorf("arch is %q: want amd64 or arm64", t.Arch)
	case t.Price < 0:
		return fmt.Errorf("price %v is negative", t.Price)
	}
	for _, o := range t.Offerings {
		if !slices.Contains([]string{"", OnDemand, Spot, Reserved}, o.CapacityType) {
			return fmt.Errorf("capacityType is %q: want on-demand, spot or reserved", o.CapacityType)
		}
		if o.Price < 0 {
			return fmt.Errorf("price %v is negative", o.Price)
		}
	}
	return cmp.Or(notNegative("resources", t.Resources), notNegative("overhead", t.Overhead))
}

func notNegative(field string, list corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if q := list[name]; q.Sign() < 0 {
			return fmt.Errorf("%s.%s is negative: %s", field, name, &q)
		}
	}
	return nil
}
