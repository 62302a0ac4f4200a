package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
)

func TestKubectlsFlagsReachTheClient(t *testing.T) {
	var k kubeconfigFlags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	k.AddFlags(set)
	const line = "-s https://other.invalid -n ops --as ann --as-group a --as-user-extra team=x --as-user-extra team=y --token t --request-timeout 3s --cache-dir c"
	if err := set.Parse(append(strings.Fields(line), "--kubeconfig", kubeconfig(t, "https://lab.invalid"))); err != nil {
		t.Fatal(err)
	}
	got, err := k.loader().ClientConfig()
	if err != nil {
		t.Fatal(err)
	}
	namespace, _, _ := k.loader().Namespace()
	if got.Host != "https://other.invalid" || got.BearerToken != "t" || got.Timeout != 3*time.Second || namespace != "ops" {
		t.Errorf("got %v in namespace %s", got, namespace)
	}
	want := rest.ImpersonationConfig{UserName: "ann", Groups: []string{"a"}, Extra: map[string][]string{"team": {"x", "y"}}}
	if diff := cmp.Diff(want, got.Impersonate); diff != "" {
		t.Errorf("impersonation (-want +got):\n%s", diff)
	}
}
