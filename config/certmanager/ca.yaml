apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: signet-selfsigned
  namespace: signet-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: signet-ca
  namespace: signet-system
spec:
  isCA: true
  commonName: signet-ca
  secretName: signet-ca
  # cert-manager reissues nothing when a CA is renewed, so the old CA must outlive the last serving
  # certificate that it signed.
  duration: 87600h # 10 years
  renewBefore: 8760h # 1 year
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: signet-selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: signet-ca
  namespace: signet-system
spec:
  ca: {secretName: signet-ca}
