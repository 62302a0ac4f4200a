package sku

import (
	"strings"
	"testing"
)

func TestLookup(t *testing.T) {
	tests := []struct {
		name, ask string
		want      Machine
	}{
		{"case is ignored", "standard_d4S_V5", Machine{"Standard_D4s_v5", "azure", 4, 16384, 0, "amd64"}},
		{"a constrained size keeps its memory", "Standard_E8-4ds_v5", Machine{"Standard_E8-4ds_v5", "azure", 4, 65536, 0, "amd64"}},
		{"an old size's number is not its vCPUs", "Standard_DS13-2_v2", Machine{"Standard_DS13-2_v2", "azure", 2, 57344, 0, "amd64"}},
		{"the top of a series breaks its ratio", "Standard_D64ps_v5", Machine{"Standard_D64ps_v5", "azure", 64, 212992, 0, "arm64"}},
		{"half a GiB is kept", "Standard_D1_v2", Machine{"Standard_D1_v2", "azure", 1, 3584, 0, "amd64"}},
		{"Azure GPUs", "Standard_NC48ads_A100_v4", Machine{"Standard_NC48ads_A100_v4", "azure", 48, 450560, 2, "amd64"}},
		{"g before the digit is not Arm", "g5.12xlarge", Machine{"g5.12xlarge", "aws", 48, 196608, 4, "amd64"}},
		{"g after it is", "g5g.metal", Machine{"g5g.metal", "aws", 64, 131072, 2, "arm64"}},
		{"odd memory is exact", "t1.micro", Machine{"t1.micro", "aws", 1, 627, 0, "amd64"}},
		{"a type sized by the naming rules", "m9g.metal-48xl", Machine{"m9g.metal-48xl", "aws", 192, 786432, 0, "arm64"}},
		{"a shared core shows as two", "e2-small", Machine{"e2-small", "gcp", 2, 2048, 0, "amd64"}},
		{"the number counts GPUs", "a2-highgpu-4g", Machine{"a2-highgpu-4g", "gcp", 48, 348160, 4, "amd64"}},
		{"custom with no series", "custom-6-23040", Machine{"custom-6-23040", "gcp", 6, 23040, 0, "amd64"}},
		{"custom with extended memory", "n2d-custom-2-65536-ext", Machine{"n2d-custom-2-65536-ext", "gcp", 2, 65536, 0, "amd64"}},
		{"custom on a shared core", "e2-custom-medium-6144", Machine{"e2-custom-medium-6144", "gcp", 2, 6144, 0, "amd64"}},
		{"custom with GPUs", "g2-custom-24-98304", Machine{"g2-custom-24-98304", "gcp", 24, 98304, 2, "amd64"}},
		{"custom on Arm", "n4a-custom-4-8192", Machine{"n4a-custom-4-8192", "gcp", 4, 8192, 0, "arm64"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got, ok := Default().Lookup(tt.ask); !ok || got != tt.want {
				t.Errorf("Lookup(%q) = %+v, %v; want %+v", tt.ask, got, ok, tt.want)
			}
		})
	}
}

func TestPlausibleNamesAreNotGuessed(t *testing.T) {
	for _, name := range []string{
		"", "Standard_D6s_v5", "Standard_D4s_v9", "Standard_E8-3ds_v5", "m5.3xlarge", "m12i.large", "n2-standard-6",
		"c3-custom-4-8192", "n2-custom-4-1000", "n2-custom-small-2048", "e2-custom-34-34816", "g2-custom-6-24576",
	} {
		if got, ok := Default().Lookup(name); ok {
			t.Errorf("Lookup(%q) = %+v, want unknown", name, got)
		}
	}
}

func TestTablesAreSound(t *testing.T) {
	seen := map[string]bool{}
	for _, table := range tables() {
		machines, err := table.expand()
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range machines {
			if seen[strings.ToLower(m.Name)] {
				t.Errorf("%s is listed twice", m.Name)
			}
			seen[strings.ToLower(m.Name)] = true
			if m.VCPU < 1 || m.MemoryMiB < 512 || m.Arch != "amd64" && m.Arch != "arm64" || strings.ContainsAny(m.Name, "*=/") {
				t.Errorf("implausible: %+v", m)
			}
		}
	}
	if got := len(Default().All()); got != len(seen) {
		t.Errorf("All has %d types, the tables %d", got, len(seen))
	}
}
