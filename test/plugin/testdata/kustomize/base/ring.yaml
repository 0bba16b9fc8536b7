apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: settings}
spec:
  resources: [{resource: configmaps}]
