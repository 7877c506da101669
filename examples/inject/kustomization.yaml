# kustomize build --enable-alpha-plugins --enable-exec examples/inject
resources: [job.yaml]
transformers:
  - |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: epitaph
      annotations:
        config.kubernetes.io/function: 'exec: { path: epitaph, args: [inject, "-"] }'
    data:
      image: localhost/epitaph
      image-pull-policy: IfNotPresent
      keystones: job
      sidecars: proxy
