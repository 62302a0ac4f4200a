// Package sku knows the size of Azure, AWS and Google Cloud machine types.
//
// It answers from embedded tables and never guesses. A name that it lacks is
// unknown, which does not mean that the cloud lacks it; nor can it say what a
// region, zone or subscription offers.
package sku

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"
	"sync"
)

// Machine is the nominal size of a machine type, before the kernel and the
// kubelet take their share.
type Machine struct {
	// Name is spelled as the cloud spells it.
	Name string
	// Cloud is "azure", "aws" or "gcp".
	Cloud string
	// VCPU is the number of CPUs that the guest sees. For one of Azure's
	// constrained sizes that is the usable count: 4 for Standard_E8-4ds_v5.
	VCPU int
	// MemoryMiB is the memory that the cloud advertises.
	MemoryMiB int
	// GPUs counts the GPUs that come with the type, of any maker. A part of a
	// GPU counts as the cloud's API counts it: 1 on Azure, 0 on AWS.
	GPUs int
	// Arch is "amd64" or "arm64".
	Arch string
}

// Catalog is a set of machine types. It is safe for concurrent use.
type Catalog struct {
	byName map[string]Machine // keyed in lower case
}

var (
	//go:embed data/aws.txt
	awsTable string
	//go:embed data/aws_more.txt
	awsMoreTable string
	//go:embed data/azure.txt
	azureTable string
	//go:embed data/gcp.txt
	gcpTable string
)

var embedded = sync.OnceValue(func() *Catalog {
	c := &Catalog{byName: make(map[string]Machine, 4096)}
	for _, t := range tables() {
		// The tables are part of the program, and a test reads every line.
		machines, _ := t.expand()
		for _, m := range machines {
			c.byName[strings.ToLower(m.Name)] = m
		}
	}
	return c
})

func tables() []table {
	return []table{
		{cloud: "aws", text: awsMoreTable},
		{cloud: "aws", text: awsTable},
		{cloud: "azure", prefix: "Standard_", text: azureTable},
		{cloud: "gcp", text: gcpTable},
	}
}

// Default returns the embedded catalog, which the first call loads.
func Default() *Catalog { return embedded() }

// Lookup returns the machine type with this name, ignoring case. It also reads
// the names of Google Cloud's custom types, such as n2-custom-6-24576.
func (c *Catalog) Lookup(name string) (Machine, bool) {
	key := strings.ToLower(strings.TrimSpace(name))
	if m, ok := c.byName[key]; ok {
		return m, true
	}
	return gcpCustom(key)
}

// All returns every listed type, sorted by cloud and name. Custom types are not listed.
func (c *Catalog) All() []Machine {
	all := make([]Machine, 0, len(c.byName))
	for _, m := range c.byName {
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b Machine) int {
		return cmp.Or(cmp.Compare(a.Cloud, b.Cloud), cmp.Compare(a.Name, b.Name))
	})
	return all
}
