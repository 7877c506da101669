# The admission webhook, less its certificate. docs/webhook.md says how to give it your image and a certificate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - registration.yaml
configurations:
  - image-fields.yaml
