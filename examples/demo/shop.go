package main

func (s *stage) stampApp() {
	s.heading("A Ring says what is stamped")
	s.kubectl("apply", "-f", "examples/shop/rbac.yaml", "-f", "examples/shop/ring.yaml")
	s.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "ring/shop")

	s.heading("Apply an ordinary app: it gets partitions, owners, a finalizer and a creator")
	s.kubectl("apply", "-f", "examples/shop/app.yaml")
	s.awaitOutput("2 dependents", "-n", "shop", "get", "deployment", "storefront", "-o", "jsonpath={.status.conditions}")
	s.kubectl("-n", "shop", "get", "deployments,configmaps,services", "-o",
		`custom-columns=KIND:.kind,NAME:.metadata.name,PARTITION:.metadata.labels.shop\.signet\.dev/partition,`+
			`OWNER:.metadata.ownerReferences[*].name,FINALIZER:.metadata.finalizers[*],`+
			`CREATOR:.metadata.annotations.signet\.dev/created-by`)

	s.heading("The built-in controller keeps a condition on it")
	s.kubectl("-n", "shop", "get", "deployment", "storefront", "-o",
		"custom-columns=CONDITION:.status.conditions[*].type,STATUS:.status.conditions[*].status,"+
			"REASON:.status.conditions[*].reason,MESSAGE:.status.conditions[*].message")

	s.heading("Ask who reconciles the Deployment, and what hangs on it")
	s.kubectl("signet", "explain", "deployment/storefront", "-n", "shop")

	s.heading("Check that all is well, from the server to the last object")
	s.kubectl("signet", "check")
}

func (s *stage) deleteApp() {
	s.heading("Delete the Deployment: its dependents go first, and nothing is left behind")
	s.kubectl("-n", "shop", "delete", "deployment", "storefront", "--timeout=60s")
	s.kubectl("-n", "shop", "get", "deployments,configmaps,services")
}
