// The cluster pulls from a registry on its node's own loopback. E2E_KUBE_NETNS is a command that runs another there.
import { cpSync, existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { split } from 'shlex';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { freePort } from '../../../tools/free-port.js';
import { Namespace } from '../../support/e2e/cluster.js';
import { attempt, executable, kubeContext, run } from '../../support/e2e/engines.js';
import { createPod, needsProgram, until } from '../../support/pod.js';
import { attestation, image, index, push, registryCommand } from '../../support/registry.js';

t.setTimeout(0);
const onNode = split(process.env.E2E_KUBE_NETNS ?? '');
const skip =
  (!kubeContext && 'no cluster was named: set E2E_KUBE_CONTEXT to a kubectl context') ||
  (onNode.length === 0 && "set E2E_KUBE_NETNS to a command that runs another in the node's network") ||
  (!existsSync('/bin/busybox') && 'the image is made from the Debian package busybox-static') ||
  needsProgram('docker-registry').skip;

/** Holds busybox and epitaph, so that the pod needs no other image. */
async function makeLayer(directory) {
  mkdirSync(join(directory, 'bin'), { recursive: true });
  cpSync('/bin/busybox', join(directory, 'bin/busybox'), { dereference: true });
  cpSync(executable, join(directory, 'bin/epitaph'));
  const options = { encoding: 'buffer', stripFinalNewline: false, maxBuffer: 2 ** 28 };
  return Buffer.from((await run('tar', ['--mode=a+rX', '-C', directory, '-c', 'bin'], options)).stdout);
}

t.test('the cluster runs the image that was read, though its tag has moved', { skip }, async (t) => {
  const pod = createPod(t);
  const host = `localhost:${await freePort()}`;
  // Two servers share one store: the test pushes to the first, and inject and the node read from the second.
  const serve = async (prefix, address) => {
    await pod.spawn([...prefix, ...registryCommand(pod.dir, address)]).logs('listening on');
  };
  const local = `127.0.0.1:${await freePort()}`;
  await serve([], local);
  await serve(onNode, host);
  await until(() => fetch(`http://${local}/v2/`).catch(() => false));

  const layers = [await makeLayer(join(pod.dir, 'rootfs'))];
  const platform = `linux/${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const build = (config) => index([image(config, { layers, platform }), attestation()]);
  const job = build({ Entrypoint: ['/bin/busybox', 'echo', '$(WHO)', '$$'], Cmd: ['default'] });
  const proxy = build({
    Entrypoint: ['/bin/busybox', 'sh', '-c'],
    Cmd: ['trap "echo got USR1; exit 0" USR1; /bin/busybox httpd -f -p 8080 & wait'],
    StopSignal: 'SIGUSR1',
  });
  await push(`http://${local}`, 'job:1', job);
  await push(`http://${local}`, 'proxy:1', proxy);

  const env = [{ name: 'WHO', value: 'world' }];
  const jobOf = (name, containers, annotations) => {
    const template = { metadata: { annotations }, spec: { restartPolicy: 'Never', containers } };
    return stringify({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec: { backoffLimit: 0, template } });
  };
  const main = { name: 'job', image: `${host}/job:1`, env, args: ['hello', '$(WHO)'] };
  const sidecar = { name: 'proxy', image: `${host}/proxy:1`, readinessProbe: { tcpSocket: { port: 8080 } } };
  const flags = ['--resolve-images', '--executable=/bin/epitaph', '--keystones=job', '--sidecars=proxy'];
  const [file, ...args] = [...onNode, executable, 'inject', '-', ...flags];
  const annotations = { 'epitaph/vital-deps.job': 'proxy' };
  const { stdout } = await run(file, args, { input: jobOf('injected', [main, sidecar], annotations) });
  const { initContainers, containers } = parse(stdout).spec.template.spec;
  t.strictSame(Object.fromEntries([...initContainers, ...containers].map(({ name, image }) => [name, image])), {
    proxy: `${host}/proxy:1@${proxy.digest}`,
    'epitaph-wait': `${host}/job:1@${job.digest}`,
    job: `${host}/job:1@${job.digest}`,
  });

  const following = jobOf('following', [{ ...main, imagePullPolicy: 'Always' }, sidecar], annotations);
  t.matchStrict(await attempt(file, args, { input: following }), { exitCode: 2, stderr: 'job follows its tag' });

  // Without its layer this image could not run at all.
  await push(`http://${local}`, 'job:1', image({ Entrypoint: ['/moved'] }, { platform }));
  const namespace = await Namespace.create(t, 'baseline');
  await namespace.apply(stdout);
  await namespace.apply(jobOf('plain', [{ ...main, image: `${host}/job@${job.digest}` }]));
  const [injected, plain] = [await namespace.job('injected'), await namespace.job('plain')];
  t.matchStrict(injected, { outcome: 'Complete', codes: { job: 0, proxy: 0 }, logs: { proxy: 'got USR1' } });
  t.equal(plain.logs.job, '$(WHO) $$ hello world');
  t.ok(injected.logs.job.split('\n').includes(plain.logs.job), 'it prints what it prints with no wrapper');
});
