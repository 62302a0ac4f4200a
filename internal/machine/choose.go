package machine

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Smallest returns the type to recommend for request: the smallest of types
// that holds it under c. It takes a specialised type (GPU, burstable, bare
// metal, old) only if no ordinary one will do. Among equals it prefers the one
// most like near, which may be nil; if not, the result has near's architecture.
func Smallest(types []*Type, c Config, request Resources, near *Type) (*Type, bool) {
	type candidate struct {
		*Type
		class float64
		place int
	}
	candidates := make([]candidate, 0, len(types))
	for i, t := range types {
		if (near == nil || t.Arch == near.Arch) && !t.tooSmall(request) {
			candidates = append(candidates, candidate{t, t.bulkClass(), i})
		}
	}
	// Sizing a type is slow, so the search goes from the smallest up, and ends once an ordinary one will do.
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.class, b.class), a.place-b.place) })
	var best candidate
	var bestOddity int
	for _, t := range candidates {
		if best.Type != nil && bestOddity == 0 && t.class > best.class {
			break
		}
		if !t.forSale() {
			continue
		}
		oddity := t.oddity(near)
		better := best.Type == nil || cmp.Or(cmp.Compare(oddity, bestOddity), cmp.Compare(t.class, best.class), byLikeness(t.Type, best.Type, near)) < 0
		if better && t.Size(c).Holds(request) {
			best, bestOddity = t, oddity
		}
	}
	return best.Type, best.Type != nil
}

// tooSmall reports whether a type that no node runs on lacks the CPUs or the memory, before anything is reserved.
func (t *Type) tooSmall(request Resources) bool {
	return len(t.Nodes) == 0 && (int64(t.VCPU)*1000 < request[corev1.ResourceCPU] || int64(t.MemoryMiB)<<20 < request[corev1.ResourceMemory])
}

// Alternatives returns up to n of types that could stand in for t, nearest
// first. Each has t's architecture, at least its CPUs, memory and GPUs, at most
// twice its bulk, and a series of its own, since a shortage hits a whole series.
func Alternatives(types []*Type, t *Type, n int) []*Type {
	var fitting []*Type
	for _, o := range types {
		if o.Arch == t.Arch && o.VCPU >= t.VCPU && o.MemoryMiB >= t.MemoryMiB && o.GPUs >= t.GPUs &&
			o.gpusStandInFor(t) && o.bulk() <= 2*t.bulk() && o.forSale() {
			fitting = append(fitting, o)
		}
	}
	slices.SortFunc(fitting, func(a, b *Type) int {
		return cmp.Or(cmp.Compare(a.oddity(t), b.oddity(t)), cmp.Compare(a.bulkClass(), b.bulkClass()), byLikeness(a, b, t))
	})
	var nearest []*Type
	seen := map[string]bool{t.Series(): true}
	for _, o := range fitting {
		if series := o.Series(); !seen[series] && len(nearest) < n {
			seen[series] = true
			nearest = append(nearest, o)
		}
	}
	return nearest
}

// gpusStandInFor reports whether neither type has GPUs, or t's are of other's maker and no older a generation.
func (t *Type) gpusStandInFor(other *Type) bool {
	if other.GPUs == 0 {
		return t.GPUs == 0
	}
	return t.gpuMaker() == other.gpuMaker() && generation(t.Series()) >= generation(other.Series())
}

// Series returns the name less its size: Dds_v5, m6i or n2.
func (t *Type) Series() string {
	switch t.Cloud {
	case Azure:
		return cmp.Or(parseAzureSize(t.Name).series(), t.Name)
	case GCP:
		series, _, _ := strings.Cut(t.Name, "-")
		if series == "custom" {
			return "n1"
		}
		return series
	default:
		series, _, _ := strings.Cut(t.Name, ".")
		return series
	}
}

// retiredSeries are those of Azure that can no longer be launched. The catalog keeps them for old dumps.
var retiredSeries = []string{"A", "H", "Hr", "Hm", "Hmr", "NC", "NCr", "NCs_v2", "NCrs_v2", "NDs", "NDrs", "NV", "NVs_v2"}

// retired is false for a type that a file lists or a node runs on, whatever its series.
func (t *Type) retired() bool {
	return t.Cloud == Azure && t.Source == FromTable && len(t.Nodes) == 0 && slices.Contains(retiredSeries, t.Series())
}

// forSale is false if the type is retired or a file rules out every offering of it.
func (t *Type) forSale() bool {
	return len(t.Offerings) == 0 && !t.retired() || slices.ContainsFunc(t.Offerings, func(o Offering) bool { return !o.Unavailable })
}

// bulk stands in for a price: a vCPU costs about as much as 8 GiB, and a GPU as 16 vCPUs.
func (t *Type) bulk() float64 {
	return float64(t.VCPU) + float64(t.MemoryMiB)/(8*1024) + 16*float64(t.GPUs)
}

// bulkClass makes equals of types within about a fifth of each other.
func (t *Type) bulkClass() float64 { return math.Round(4 * math.Log2(t.bulk())) }

// ordinarySeries matches the current general-purpose, compute and memory series.
var ordinarySeries = map[Cloud]*regexp.Regexp{
	Azure: regexp.MustCompile(`^([DE]p?a?l?d?s_v[4-6]|Fs_v2|Fa[lm]?s_v6)$`),
	AWS:   regexp.MustCompile(`^[cmr][5-8][iag]?$`),
	GCP:   regexp.MustCompile(`^([ne]2|n2d|n4|c3d?|c4[ad]?|t2[ad])$`),
}

// oddity is 0 for a type that anyone may be told to use, or that is of near's series.
func (t *Type) oddity(near *Type) int {
	switch series := t.Series(); {
	case strings.Contains(t.Name, "metal"), t.Cloud == Azure && parseAzureSize(t.Name).usable > 0, t.Cloud == GCP && t.sharedCore():
		return 2
	case t.Cloud == "", ordinarySeries[t.Cloud].MatchString(series), near != nil && series == near.Series():
		return 0
	}
	return 1
}

// byLikeness orders types of the same bulk: nearest series first, then cheapest, then by name.
func byLikeness(a, b, near *Type) int {
	price := func(t *Type) float64 { return cmp.Or(t.Price, math.Inf(1)) }
	return cmp.Or(cmp.Compare(a.distance(near), b.distance(near)), cmp.Compare(price(a), price(b)), cmp.Compare(a.Name, b.Name))
}

// distance counts the letters that only one of two series has, and the generations between them.
// With no type to be near, a plain and widely offered series of the cloud stands in.
func (t *Type) distance(near *Type) int {
	a, b := t.Series(), map[Cloud]string{Azure: "Ds_v5", AWS: "m6i", GCP: "n2"}[t.Cloud]
	if near != nil {
		b = near.Series()
	}
	d := 0
	for _, r := range a + b {
		if (r < '0' || r > '9') && strings.ContainsRune(a, r) != strings.ContainsRune(b, r) {
			d += 2
		}
	}
	gap := generation(a) - generation(b)
	return d + 3*max(gap, -gap)
}

func generation(series string) int {
	if i := strings.IndexAny(series, "123456789"); i >= 0 {
		return int(series[i] - '0')
	}
	return 1
}
