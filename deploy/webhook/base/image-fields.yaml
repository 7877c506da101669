# Makes `images:` in a kustomization change the variable IMAGE too, so that pods get the webhook's own version.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
