// Package crd holds the Ring's CustomResourceDefinition, for programs that check a Ring with no cluster.
package crd

import _ "embed"

// Rings is the definition, as YAML.
//
//go:embed signet.dev_rings.yaml
var Rings []byte
