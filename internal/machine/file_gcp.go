package machine

import (
	"path"
	"strings"
)

// gceRecord is an entry of gcloud compute machine-types list: one type in one zone.
type gceRecord struct {
	Name, Zone, Architecture string
	GuestCpus, MemoryMb      int
	Accelerators             []struct {
		GuestAcceleratorType  string
		GuestAcceleratorCount int
	}
}

func (r *gceRecord) types() ([]Type, error) {
	t := Type{Name: r.Name, Cloud: GCP, VCPU: r.GuestCpus, MemoryMiB: r.MemoryMb, Arch: kubeArch(r.Architecture)}
	for _, a := range r.Accelerators {
		if strings.HasPrefix(a.GuestAcceleratorType, "nvidia-") { // the others are TPUs
			t.GPUs += a.GuestAcceleratorCount
		}
	}
	zone := path.Base(r.Zone) // the API gives a URL
	if i := strings.LastIndex(zone, "-"); i > 0 {
		t.Offerings = []Offering{{Region: zone[:i], Zone: zone}}
	}
	return []Type{t}, nil
}
