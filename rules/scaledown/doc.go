// Package scaledown says why a node stays, and why nodes came and went.
//
// It replays the decision of the autoscaler that owns the node, lists every blocker, and ranks them.
// Its functions take internal types, so it is not public API: use package explain.
package scaledown
