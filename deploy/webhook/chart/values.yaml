# The epitaph image that you built and pushed. The webhook runs it, and injected pods get the executable from it.
image:
  # Required, such as registry.example/epitaph.
  repository: ''
  # The default is the chart's appVersion. A tag such as '1.10' needs its quotes, or --set-string.
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
  # The names of Secrets, for the webhook's own pods. An injected pod pulls with its own.
  pullSecrets: []

# Where the webhook may read the command of a container that has none.
registries:
  # Hosts such as docker.io or ghcr.io. With none, it contacts no registry.
  allow: []
  # Each is URL, for Docker Hub, or REGISTRY=URL. A mirror's host has to be allowed too.
  mirrors: []
  # How long to remember what a tag names.
  tagTtl: 1m
  # Whether a pod is pinned to the image that was read.
  pin: true
  # A Secret of the type docker-registry. It is mounted at /login if it is there.
  loginSecret: epitaph-webhook-login

certificate:
  # Who makes it: chart, cert-manager, or secret for one of your own.
  source: chart
  # For chart: how long it is valid. An upgrade renews it once half of that has passed, or when this changes.
  days: 730
  # For secret: a Secret of the type kubernetes.io/tls, and the authority that signed it, in PEM.
  secretName: ''
  authority: ''

# A namespace is served if its label epitaph/inject has this value.
injectLabel: enabled
# These are never served. Nor are kube-system and the release's own.
excludedNamespaces: []
# What happens to an annotated pod when no replica answers: Fail or Ignore.
failurePolicy: Fail
timeoutSeconds: 10

# The first two need the Prometheus operator.
metrics:
  podMonitor: false
  prometheusRule: false
  # The labels by which your Prometheus selects those two.
  labels: {}

replicas: 2
resources:
  requests: { cpu: 100m, memory: 96Mi }
  limits: { memory: 384Mi }
nodeSelector: { kubernetes.io/os: linux }
tolerations: []
affinity: {}
priorityClassName: ''
podLabels: {}
podAnnotations: {}
# More flags for epitaph webhook, such as --log-format=json.
extraArgs: []
# More variables, as in a container's env, such as HTTPS_PROXY.
extraEnv: []
