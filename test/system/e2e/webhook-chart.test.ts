// The life of a release on the real cluster. E2E_KUBE_NETNS is a command that runs Helm in the node's network.
import t from 'tap';
import { Namespace } from '../../support/e2e/cluster.js';
import { eventually, kubeContext, run } from '../../support/e2e/engines.js';
import { tagOf } from '../../support/e2e/images.js';
import { needsCluster } from '../../support/e2e/prepare.js';
import { VERSION } from '../../support/manifests.js';
import { CHART, findHelm } from '../../support/webhook/chart.js';
import { create, DRY_RUN, kubectl, onNode } from '../../support/webhook/installation.js';

t.setTimeout(0);
const { skip } = await needsCluster('epitaph', 'busybox');

const busybox = (name, ...command) => ({ name, image: tagOf('busybox'), command });
const POD = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: {
    name: 'report',
    annotations: { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy', 'epitaph/vital-deps.job': 'proxy' },
  },
  spec: { restartPolicy: 'Never', containers: [busybox('job', 'true'), busybox('proxy', 'sleep', '999')] },
};

/** Resolves with the pod's label, or with why it was not admitted. */
async function tryPod(namespace) {
  const { failed, stdout, stderr } = await create(
    namespace,
    { ...POD, metadata: { ...POD.metadata, name: 'trial' } },
    DRY_RUN,
  );
  return failed ? stderr : (JSON.parse(stdout).metadata.labels?.['epitaph/version'] ?? 'unchanged');
}

/** Admits one pod after another. The function that it returns ends that, and resolves with all the outcomes. */
function keepAdmitting(t, namespace) {
  let isOver = false;
  const outcomes = [];
  const load = (async () => {
    while (!isOver) outcomes.push(await tryPod(namespace));
    return outcomes;
  })();
  const stop = () => ((isOver = true), load);
  t.teardown(stop);
  return stop;
}

t.jobs = 2;
for (const major of [3, 4]) {
  const program = skip || findHelm(major);
  t.test(`Helm ${major}`, { skip: skip || (!program && `Helm ${major} is not installed`) }, async (t) => {
    const [home, shop] = await Promise.all([Namespace.create(t), Namespace.create(t, 'baseline')]);
    const { name } = home;
    const helm = (command, ...flags) => {
      const [file, ...args] = [...onNode, program, command, name, ...flags];
      return run(file, [...args, '--kube-context', kubeContext, '--namespace', name]);
    };
    const values = [CHART, `--set=image.repository=${tagOf('epitaph')},image.tag=latest,injectLabel=${name}`, '--wait'];
    const certificate = () => home.kubectl('get', 'secret', `${name}-chart-tls`, '--output=jsonpath={.data}');
    const trusted = async () =>
      atob(
        await kubectl(
          'get',
          'mutatingwebhookconfiguration',
          `zz-${name}`,
          '--output=jsonpath={.webhooks[0].clientConfig.caBundle}',
        ),
      );
    const replicas = () => home.pods('app.kubernetes.io/name=epitaph-webhook');
    const isRolledOut = () => eventually('the old replicas to leave', async () => (await replicas()).length === 2);
    t.teardown(() => helm('uninstall', '--ignore-not-found'));

    await helm('install', ...values);
    await kubectl('label', 'namespace', shop.name, name, `epitaph/inject=${name}`);
    await eventually('the webhook', async () => (await tryPod(shop)) === VERSION);
    await shop.apply([POD]);
    const { status } = await shop.pod('report', ({ status }) => ['Succeeded', 'Failed'].includes(status.phase));
    t.equal(status.phase, 'Succeeded');
    t.equal(await shop.kubectl('get', 'pods', `--selector=epitaph/version=${VERSION}`, '--output=name'), 'pod/report');
    t.matchStrict(
      await tryPod(home),
      'violates PodSecurity',
      'which comes after us, in a namespace that we never serve',
    );
    const pages = (await replicas()).map(({ metadata }) =>
      kubectl('get', '--raw', `/api/v1/namespaces/${name}/pods/${metadata.name}:9090/proxy/metrics`),
    );
    t.matchStrict((await Promise.all(pages)).join(''), /admissions_total\{result="injected"\} [1-9]/);

    const stop = keepAdmitting(t, shop);
    const [first, authority] = [await certificate(), await trusted()];
    await helm('upgrade', ...values, '--set=extraArgs={--log-format=json}');
    t.strictSame([await certificate(), await trusted()], [first, authority], 'an upgrade keeps the certificate');

    const longAgo = Math.round(Date.now() / 1000) - 366 * 24 * 3600;
    await home.kubectl('annotate', '--overwrite', 'secret', `${name}-chart-tls`, `epitaph.internal/issued=${longAgo}`);
    // Helm 4 would not overwrite what this test has just changed.
    await helm(
      'upgrade',
      ...values,
      '--set=extraArgs={--log-format=json}',
      ...(major > 3 ? ['--force-conflicts'] : []),
    );
    t.not(await certificate(), first, 'and renews it after half of its time');
    t.equal(await trusted(), authority, 'with the same authority');

    await helm('rollback', '1', '--wait');

    await home.kubectl('delete', 'secret', `${name}-chart-authority`);
    await helm('upgrade', ...values);
    await isRolledOut();
    await helm('upgrade', ...values);
    t.notMatch(
      await trusted(),
      authority,
      'a deleted authority is replaced, and the next upgrade ends the trust in it',
    );
    t.equal(await tryPod(shop), VERSION);
    const outcomes = await stop();
    t.strictSame([...new Set(outcomes)], [VERSION], `all ${outcomes.length} admissions meanwhile were injected`);

    const webhooks = [{ name: 'pods.epitaph.internal', clientConfig: { caBundle: btoa(authority) } }];
    const asCertManager = ['--field-manager=cert-manager-cainjector', `--patch=${JSON.stringify({ webhooks })}`];
    await kubectl('patch', 'mutatingwebhookconfiguration', `zz-${name}`, ...asCertManager);
    await t.rejects(helm('upgrade', ...values), /cert-manager has set this release's authority/);

    await helm('uninstall', '--wait');
    const kinds = 'all,secrets,poddisruptionbudgets,mutatingwebhookconfigurations';
    await eventually('the replicas to leave', async () => (await replicas()).length === 0);
    t.notMatch(await home.kubectl('get', kinds, '--output=name'), name, 'nothing is left');
    t.equal(await tryPod(shop), 'unchanged');
  });
}
