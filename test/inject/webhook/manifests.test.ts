// deploy/webhook, as the real kustomize builds it.
import { writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import t from 'tap';
import { objectsOf } from '../../support/manifests.js';
import { createPod, needsProgram, root } from '../../support/pod.js';

t.test(
  'one line sets both images, and the parts for cert-manager name each other',
  needsProgram('kustomize'),
  async (t) => {
    const pod = createPod(t);
    const kustomization = {
      resources: [relative(pod.dir, join(root, 'deploy/webhook/cert-manager'))],
      images: [{ name: 'localhost/epitaph', newName: 'registry.example/epitaph', newTag: '2' }],
    };
    writeFileSync(join(pod.dir, 'kustomization.yaml'), JSON.stringify(kustomization));
    const objects = objectsOf((await pod.spawn(['kustomize', 'build']).done).stdout);
    const find = (kind, name) => objects.find((one) => one.kind === kind && (!name || one.metadata.name === name));

    const { containers, volumes } = find('Deployment').spec.template.spec;
    t.strictSame(
      [containers[0].image, ...containers[0].env.map(({ value }) => value)],
      ['registry.example/epitaph:2', 'registry.example/epitaph:2', '/login'],
    );
    const { metadata, webhooks } = find('MutatingWebhookConfiguration');
    const [namespace, name] = metadata.annotations['cert-manager.io/inject-ca-from'].split('/');
    const certificate = find('Certificate', name);
    t.equal(certificate.metadata.namespace, namespace);
    t.equal(certificate.spec.secretName, volumes[0].secret.secretName);
    for (const { service } of webhooks.map(({ clientConfig }) => clientConfig)) {
      t.strictSame(certificate.spec.dnsNames, [`${service.name}.${service.namespace}.svc`]);
    }
    const authority = find('Certificate', 'authority');
    t.equal(find('Issuer', certificate.spec.issuerRef.name).spec.ca.secretName, authority.spec.secretName);
    t.ok(find('Issuer', authority.spec.issuerRef.name).spec.selfSigned);
  },
);
