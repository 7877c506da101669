# The admission webhook, less its certificate. To install it, write my-webhook/kustomization.yaml in the checkout:
#
#   resources: [../deploy/webhook/base]
#   images: [{ name: localhost/epitaph, newName: registry.example/epitaph, newTag: '1' }]
#
# Then run these. The script keeps its signing key in the directory, and you run it again within a year.
#
#   kubectl apply --kustomize my-webhook
#   deploy/webhook/openssl/certificate.sh ~/epitaph-authority
#   kubectl label namespace NAME epitaph/inject=enabled
#
# With cert-manager, name ../deploy/webhook/cert-manager in place of the base, and leave out the script. To read images,
# patch --resolve-images and --allow-registry=HOSTS into the Deployment's args.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - registration.yaml
configurations:
  - image-fields.yaml
