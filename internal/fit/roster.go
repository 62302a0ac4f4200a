package fit

import (
	"slices"
	"strings"

	"example.com/why-pending/internal/snapshot"
)

// A roster has pods by topology domain. There is one for each rule of each workload, so it is far smaller than a map.
type roster struct {
	// domains are those that have a pod, sorted. The pods of domains[i] end at ends[i].
	domains []string
	ends    []int32
	pods    []*snapshot.Pod
}

// A post is a pod and its domain.
type post struct {
	domain string
	pod    *snapshot.Pod
}

// newRoster keeps the pods of a domain in the order of posts.
func newRoster(posts []post) roster {
	slices.SortStableFunc(posts, func(a, b post) int { return strings.Compare(a.domain, b.domain) })
	r := roster{pods: make([]*snapshot.Pod, len(posts))}
	for i, p := range posts {
		if r.pods[i] = p.pod; i == len(posts)-1 || posts[i+1].domain != p.domain {
			r.domains, r.ends = append(r.domains, p.domain), append(r.ends, int32(i+1))
		}
	}
	return r
}

// members returns the pods of a domain.
func (r *roster) members(domain string) []*snapshot.Pod {
	switch i, found := slices.BinarySearch(r.domains, domain); {
	case !found:
		return nil
	case i == 0:
		return r.pods[:r.ends[0]]
	default:
		return r.pods[r.ends[i-1]:r.ends[i]]
	}
}

func (r *roster) count(domain string) int { return len(r.members(domain)) }
