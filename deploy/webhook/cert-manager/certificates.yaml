# The authority lasts, so the API server trusts the old certificate and the new one while the replicas change over.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
  namespace: epitaph-webhook
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: authority
  namespace: epitaph-webhook
spec:
  isCA: true
  commonName: epitaph-webhook-authority
  secretName: epitaph-webhook-authority
  duration: 87600h
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { kind: Issuer, name: self-signed }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: authority
  namespace: epitaph-webhook
spec:
  ca: { secretName: epitaph-webhook-authority }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: epitaph-webhook
  namespace: epitaph-webhook
spec:
  dnsNames: [epitaph-webhook.epitaph-webhook.svc]
  secretName: epitaph-webhook-tls
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  usages: [digital signature, server auth]
  issuerRef: { kind: Issuer, name: authority }
