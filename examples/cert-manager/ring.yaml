# Spreads Certificates over the replicas of cert-manager's controller. Apply rbac.yaml first, and delete it last.
# Issuers, Orders, Challenges and Secrets are not listed, so whoever watches them sees them all.
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata:
  name: cert-manager
spec:
  members: {type: Leases, namespace: cert-manager}
  # No Ring covers these anyway. This tells `kubectl signet check` that they have controllers of their own.
  namespaceSelector:
    matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, signet-system]}]
  resources:
  - group: cert-manager.io
    resource: certificates
    version: v1
    # Certificates that name one Secret must be on one replica, or each would overwrite the other's without end.
    keyExpression: object.metadata.namespace + '/' + object.spec.secretName
  - group: cert-manager.io
    resource: certificaterequests
    owners: [{group: cert-manager.io, resource: certificates}]
    # csi-driver and istio-csr make requests that no Certificate owns.
    whenUnowned: Root
