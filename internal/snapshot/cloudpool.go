package snapshot

// A CloudPool is a node pool as the cloud's CLI describes it.
type CloudPool struct {
	Name string `json:"name"`
}
