// Package disruption holds kubectl why-not-scaled-down to the real Karpenter and the real eviction API. It has only tests.
//
// By default they run a sample. For all of them:
//
//	go test ./disruption -timeout 2h -v -full
package disruption
