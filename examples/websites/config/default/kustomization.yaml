# A replica that runs outside a Pod holds its election in this namespace.
namespace: default
namePrefix: websites-
resources:
- ../crd
- ../rbac
