# What a user with a CA of their own has before installing.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: selfsigned, namespace: platform}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: our-ca, namespace: platform}
spec:
  isCA: true
  commonName: our-ca
  secretName: our-ca
  issuerRef: {name: selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: ours, namespace: platform}
spec:
  ca: {secretName: our-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: our-serving, namespace: platform}
spec:
  secretName: our-serving
  dnsNames: [signet-webhook.platform.svc]
  issuerRef: {name: ours}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: api-server, namespace: platform}
spec:
  secretName: api-server
  commonName: api-server
  usages: [digital signature, client auth]
  issuerRef: {name: ours}
