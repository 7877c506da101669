# The admission webhook, with a certificate that cert-manager issues and renews.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - certificates.yaml
patches:
  - patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: zz-epitaph
        annotations:
          cert-manager.io/inject-ca-from: epitaph-webhook/epitaph-webhook
