// deploy/webhook in the test cluster, under names and a label of its own, so that it meets no real installation.
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { split } from 'shlex';
import { freePort } from '../../../tools/free-port.js';
import { Namespace } from '../e2e/cluster.js';
import { attempt, eventually, kubeContext, run, uniqueName } from '../e2e/engines.js';
import { createPod, root, until } from '../pod.js';
import { basic, HTPASSWD, image, LOGIN, push, registryCommand } from '../registry.js';
import { createCertificate } from '../servers.js';

export const onNode = split(process.env.E2E_KUBE_NETNS ?? '');
export const kubectl = async (...args) => (await run('kubectl', ['--context', kubeContext, ...args])).stdout;

/**
 * Three servers share one store. The test pushes to one, and the node pulls from one on its loopback. Pods cannot
 * reach that, so the webhook has a mirror on the node's address, with TLS and a login.
 */
export async function startRegistry(t) {
  const pod = createPod(t);
  const path = (name) => join(pod.dir, name);
  const address = '{.items[0].status.addresses[?(@.type=="InternalIP")].address}';
  const node = await kubectl('get', 'nodes', `--output=jsonpath=${address}`);
  const [local, host, mirror] = [
    `127.0.0.1:${await freePort()}`,
    `localhost:${await freePort()}`,
    `${node}:${await freePort()}`,
  ];
  createCertificate(pod.dir, 'mirror', `IP:${node}`);
  writeFileSync(path('htpasswd'), HTPASSWD);
  const secure = {
    http: { tls: { certificate: path('mirror.crt'), key: path('mirror.key') } },
    auth: { htpasswd: { realm: 'test', path: path('htpasswd') } },
  };
  for (const [prefix, at, more] of [
    [[], local],
    [onNode, host],
    [onNode, mirror, secure],
  ]) {
    await pod.spawn([...prefix, ...registryCommand(pod.dir, at, more)]).logs('listening on');
  }
  await until(() => fetch(`http://${local}/v2/`).catch(() => false));

  mkdirSync(path('rootfs/bin'), { recursive: true });
  cpSync('/bin/busybox', path('rootfs/bin/busybox'), { dereference: true });
  await run('tar', ['--mode=a+rX', '-C', path('rootfs'), '-cf', path('layer.tar'), 'bin']);
  const layers = [readFileSync(path('layer.tar'))];
  const platform = `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`;
  return {
    flags: ['--resolve-images', `--allow-registry=${host},${mirror}`, `--registry-mirror=${host}=https://${mirror}`],
    files: {
      '.dockerconfigjson': JSON.stringify({ auths: { [mirror]: { auth: basic(LOGIN).split(' ')[1] } } }),
      'ca.crt': readFileSync(path('mirror.crt'), 'utf8'),
    },
    /** An image of busybox with this configuration. Resolves with its name. */
    async publish(name, config) {
      await push(`http://${local}`, `${name}:1`, image(config, { layers, platform }));
      return `${host}/${name}:1`;
    },
  };
}

export async function install(t, { flags, files }) {
  const { dir } = createPod(t);
  const name = uniqueName();
  const configuration = `zz-${name}`;
  const add = (path, value) => ({ op: 'add', path, value });
  const patch = (kind, operations) => ({ target: { kind }, patch: JSON.stringify(operations) });
  const container = '/spec/template/spec/containers/0';
  cpSync(join(root, 'deploy/webhook/base'), join(dir, 'base'), { recursive: true });
  const kustomization = {
    resources: ['base'],
    namespace: name,
    patches: [
      patch('Deployment', [
        ...flags.map((flag) => add(`${container}/args/-`, flag)),
        add(`${container}/env/-`, { name: 'SSL_CERT_FILE', value: '/login/ca.crt' }),
      ]),
      patch('MutatingWebhookConfiguration', [
        add('/metadata/name', configuration),
        // The shipped 5 s leave 3 s to read a Job's images, and a miss is a warning that the tests do not expect.
        add('/webhooks/1/timeoutSeconds', 30),
        ...[0, 1].map((index) => add(`/webhooks/${index}/namespaceSelector/matchLabels/epitaph~1inject`, name)),
      ]),
    ],
    secretGenerator: [
      {
        name: 'epitaph-webhook-login',
        literals: Object.entries(files).map(([file, text]) => `${file}=${text}`),
        options: { disableNameSuffixHash: true },
      },
    ],
  };
  writeFileSync(join(dir, 'kustomization.yaml'), JSON.stringify(kustomization));
  // The hooks run last to first, so the directory is still there.
  t.teardown(() => kubectl('delete', '--kustomize', dir, '--wait=false', '--ignore-not-found'));

  const webhook = {
    name,
    kubectl: (...args) => kubectl('--namespace', name, ...args),
    /** Issues the certificate from the authority that is kept under this name. */
    issueCertificate: (authority) =>
      run(join(root, 'deploy/webhook/openssl/certificate.sh'), [join(dir, authority), '--context', kubeContext], {
        env: { CONFIGURATION: configuration },
      }),
    isRolledOut: () => webhook.kubectl('rollout', 'status', 'deployment/epitaph-webhook'),
    /** A namespace that has opted in. */
    async namespace(t) {
      const namespace = await Namespace.create(t, 'baseline');
      await kubectl('label', 'namespace', namespace.name, `epitaph/inject=${name}`);
      // The API server hears of the label, and of the replicas, a moment later.
      const metadata = { name: 'trial', annotations: { 'epitaph/unknown': '' } };
      const trial = { apiVersion: 'v1', kind: 'Pod', metadata, spec: { containers: [{ name: 'a', image: 'a' }] } };
      await eventually('the webhook', async () => (await create(namespace, trial, DRY_RUN)).stderr.includes('denied'));
      return namespace;
    },
  };
  await kubectl('apply', '--kustomize', dir);
  await webhook.issueCertificate('first');
  await webhook.isRolledOut();
  return webhook;
}

export const DRY_RUN = '--dry-run=server';

/** Never rejects. The result's stdout is the JSON of the object that was created. */
export function create({ scope }, object, ...flags) {
  return attempt('kubectl', [...scope, 'create', '--filename=-', '--output=json', ...flags], {
    input: JSON.stringify(object),
  });
}
