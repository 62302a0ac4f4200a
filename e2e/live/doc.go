// Package live tests the plugins against a real API server, as users who have only the rights in deploy/rbac.yaml, or fewer.
//
// By default it takes a sample of the recorded cases. To take them all:
//
//	go -C e2e test ./live -timeout 1h -all
package live
