// deploy/webhook/chart, as the real Helm 3 and Helm 4 render it.
import { X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { objectsOf, VERSION } from '../../support/manifests.js';
import { createPod, needsProgram, root } from '../../support/pod.js';
import { CHART, findHelm } from '../../support/webhook/chart.js';
import { skip as noOpenssl, startWebhook } from '../../support/webhook/webhook.js';

const PEM = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
const DIGEST = `sha256:${'0'.repeat(64)}`;
const finder = (objects) => (kind, name) =>
  objects.find((one) => one.kind === kind && (!name || one.metadata.name === name));
const podIn = (find) => find('Deployment').spec.template.spec;

/** Leaves out what the two ways of installing name differently: Helm's own labels, and each issuer's name. */
function comparable(objects) {
  const isHelms = (key) => /^(helm\.sh\/chart|app\.kubernetes\.io\/(instance|version|managed-by))$/.test(key);
  const sorted = objects
    .filter(({ kind }) => kind !== 'Namespace')
    .map(({ metadata: { name, namespace, annotations }, ...rest }) => ({
      ...rest,
      name: name.replace(/^epitaph-webhook-/, '').replace(/^(zz-epitaph).*/, '$1'),
      namespace,
      annotations,
    }))
    .sort((a, b) => `${a.kind} ${a.name}`.localeCompare(`${b.kind} ${b.name}`));
  return JSON.parse(JSON.stringify(sorted), (key, value) => {
    if (key === 'issuerRef') return { ...value, name: value.name.replace(/^epitaph-webhook-/, '') };
    return isHelms(key) ? undefined : value;
  });
}

t.jobs = 2;
for (const major of [3, 4]) {
  const helm = findHelm(major);
  t.test(`Helm ${major}`, { skip: !helm && `Helm ${major} is not installed` }, async (t) => {
    const pod = createPod(t);
    const template = (values, release = 'epitaph-webhook', namespace = release) => {
      const image = { repository: 'registry.example/epitaph', ...values.image };
      writeFileSync(join(pod.dir, 'values.json'), JSON.stringify({ ...values, image }));
      return pod.spawn([helm, 'template', release, CHART, `--namespace=${namespace}`, '--values=values.json']).done;
    };
    const render = async (...args) => {
      const { code, stdout, stderr } = await template(...args);
      if (code !== 0) throw new Error(stderr);
      return objectsOf(stdout);
    };

    await t.test("it passes lint, and has epitaph's version", async (t) => {
      t.equal((await pod.spawn([helm, 'lint', '--strict', CHART, '--set=image.repository=epitaph']).done).code, 0);
      t.hasStrict(objectsOf((await pod.spawn([helm, 'show', 'chart', CHART]).done).stdout)[0], {
        version: VERSION,
        appVersion: VERSION,
      });
    });

    await t.test('by default it installs what kustomize does', needsProgram('kustomize'), async (t) => {
      const { stdout } = await pod.spawn(['kustomize', 'build', join(root, 'deploy/webhook/cert-manager')]).done;
      const base = objectsOf(stdout.replaceAll('localhost/epitaph', `registry.example/epitaph:${VERSION}`));
      t.strictSame(comparable(await render({ certificate: { source: 'cert-manager' } })), comparable(base));
    });

    await t.test('its certificate is for the Service, and signed by what the API server trusts', async (t) => {
      const find = finder(await render({ certificate: { days: 90 } }, '1.a', '007'));
      const { data } = find('Secret', podIn(find).volumes[0].secret.secretName);
      const certificate = new X509Certificate(atob(data['tls.crt']));
      t.equal(Math.round((Date.parse(certificate.validTo) - Date.now()) / 86_400_000), 90);
      t.equal(find('Service').metadata.name, 'epitaph-1-a');
      for (const { clientConfig, namespaceSelector } of find('MutatingWebhookConfiguration').webhooks) {
        t.strictSame(clientConfig.service, { namespace: '007', name: 'epitaph-1-a', path: '/mutate' });
        t.ok(certificate.checkHost('epitaph-1-a.007.svc'));
        t.ok(certificate.verify(new X509Certificate(atob(clientConfig.caBundle)).publicKey));
        t.strictSame(namespaceSelector.matchExpressions[0].values, ['kube-system', '007']);
      }
    });

    await t.test('with a Secret of your own, it makes none', async (t) => {
      const find = finder(await render({ certificate: { source: 'secret', secretName: '1', authority: PEM } }));
      const bundles = find('MutatingWebhookConfiguration').webhooks.map(({ clientConfig }) =>
        atob(clientConfig.caBundle),
      );
      t.strictSame(
        [find('Secret'), podIn(find).volumes[0].secret, bundles],
        [undefined, { secretName: '1' }, [PEM, PEM]],
      );
    });

    await t.test('values that look like something else stay text', async (t) => {
      const texts = { a: 'no', b: '1.10', c: 'x: {{ y }} #z' };
      const find = finder(
        await render({
          image: { repository: 'localhost:5000/epitaph', tag: '1.10', digest: DIGEST, pullSecrets: ['010'] },
          injectLabel: 'true',
          excludedNamespaces: ['123'],
          priorityClassName: 'on',
          podLabels: { a: 'no', 'app.kubernetes.io/name': 'other' },
          podAnnotations: texts,
          extraArgs: Object.values(texts),
          metrics: { podMonitor: true, labels: { release: '1' } },
        }),
      );
      const { metadata, spec } = find('Deployment').spec.template;
      const [{ image, env, args, ports }] = spec.containers;
      t.strictSame([image, env[0].value], Array(2).fill(`localhost:5000/epitaph:1.10@${DIGEST}`));
      t.strictSame(args.slice(-3), Object.values(texts));
      t.hasStrict(spec, { imagePullSecrets: [{ name: '010' }], priorityClassName: 'on' });
      t.hasStrict(metadata, { annotations: texts, labels: { a: 'no', ...find('Service').spec.selector } });
      t.hasStrict(find('MutatingWebhookConfiguration').webhooks[0].namespaceSelector, {
        matchLabels: { 'epitaph/inject': 'true' },
        matchExpressions: [{ values: ['kube-system', 'epitaph-webhook', '123'] }],
      });
      t.hasStrict(find('PodMonitor'), {
        metadata: { labels: { release: '1' } },
        spec: { selector: find('Deployment').spec.selector, podMetricsEndpoints: [{ port: ports[1].name }] },
      });
      t.equal(metadata.annotations['prometheus.io/scrape'], undefined, 'it is not scraped twice');
    });

    await t.test('the webhook takes the flags that the registries become', { skip: noOpenssl }, async (t) => {
      const registries = {
        allow: ['docker.io', 'm.example:5000'],
        mirrors: ['https://m.example:5000'],
        tagTtl: '1m30s',
        pin: false,
      };
      const { args } = podIn(finder(await render({ registries }))).containers[0];
      const flags = args.slice(args.indexOf('--resolve-images'));
      t.strictSame(flags, [
        '--resolve-images',
        '--allow-registry=docker.io,m.example:5000',
        '--tag-ttl=1m30s',
        '--registry-mirror=https://m.example:5000',
        '--no-pin',
      ]);
      t.equal((await (await startWebhook(t, flags)).ask('/healthz')).status, 200);
    });

    await t.test('a mistake is refused, by name', async (t) => {
      for (const [values, stderr] of [
        [{ image: { repository: '' } }, /image.repository is not set: give/],
        [{ image: { repository: 'registry.example/epitaph:1' } }, /image.repository/],
        [{ image: { tag: 1.1 } }, /image.tag/],
        [{ replicaCount: 3 }, /replicaCount/],
        [{ registries: { alow: ['ghcr.io'] } }, /alow/],
        [{ registries: { allow: ['ghcr.io/team'] } }, /registries.allow/],
        [{ registries: { mirrors: ['https://m.example'] } }, /registries.mirrors has no effect alone/],
        [{ failurePolicy: 'ignore' }, /failurePolicy/],
        [{ certificate: { source: 'certmanager' } }, /certificate.source/],
        [{ certificate: { secretName: 'mine' } }, /set certificate.source=secret/],
        [{ certificate: { source: 'secret', secretName: 'mine' } }, /certificate.authority is not set/],
      ]) {
        t.matchStrict(await template(values), { code: 1, stderr }, JSON.stringify(values));
      }
    });
  });
}
