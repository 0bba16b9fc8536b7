apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: signet-webhook
  namespace: signet-system
spec:
  secretName: signet-webhook-tls
  dnsNames:
  - signet-webhook.signet-system.svc
  - signet-metrics.signet-system.svc
  usages: [digital signature, server auth]
  duration: 2160h # 90 days
  renewBefore: 720h # 30 days
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: signet-ca}
