package change

// A Plan is changes applied to a fork.
type Plan struct{}

func (Pods) apply(*Plan) error    { return nil }
func (patch) apply(*Plan) error   { return nil }
func (Kubectl) apply(*Plan) error { return nil }
func (Program) apply(*Plan) error { return nil }
func (ByHand) apply(*Plan) error  { return nil }
