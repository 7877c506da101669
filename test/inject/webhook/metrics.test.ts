import { X509Certificate } from 'node:crypto';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { VERSION } from '../../support/manifests.js';
import { createPod, needs, needsProgram, until } from '../../support/pod.js';
import { image, mockRegistry } from '../../support/registry.js';
import { ALERTS } from '../../support/webhook/chart.js';
import { reviewOf } from '../../support/webhook/client.js';
import {
  FLAGS,
  podWith,
  postHead,
  skip,
  startWebhook,
  withCertificate,
  wrappedPodWith,
} from '../../support/webhook/webhook.js';

t.jobs = 2;
const NONE = { injected: 0, unchanged: 0, denied: 0, rejected: 0, abandoned: 0, error: 0 };
const podOf = (image) => wrappedPodWith({ job: { command: undefined, image } }, { 'epitaph/stop-signal.proxy': '' });

async function startWithMetrics(t, flags = [], options) {
  const webhook = await startWebhook(t, ['--metrics-listen=127.0.0.1:0', ...flags], options);
  const address = /serving \/metrics on (.*)/.exec(webhook.running.stderr)[1];
  const page = async () => (await fetch(`http://${address}/metrics`)).text();
  const valueOf = async (name) => Number(new RegExp(`^epitaph_webhook_${name} (.*)`, 'm').exec(await page())[1]);
  const byResult = async (name) => {
    const rows = (await page()).matchAll(new RegExp(`^epitaph_webhook_${name}\\{result="(.*)"\\} (.*)`, 'gm'));
    return Object.fromEntries([...rows].map(([, result, value]) => [result, Number(value)]));
  };
  return { ...webhook, address, page, valueOf, byResult };
}

t.test('admissions are counted and timed from 0, and none adds a series', { skip }, async (t) => {
  const { admit, ask, page, byResult } = await startWithMetrics(t);
  const series = async () => (await page()).match(/^\w\S*/gm);
  const before = await series();
  t.strictSame(await byResult('admissions_total'), NONE);

  await Promise.all([admit(podWith()), admit(podWith()), admit({ kind: 'Pod' }), ask('/healthz')]);
  await admit(podWith({}, { 'epitaph/sidecars': 'prxy' }));
  await ask('/mutate', 'junk');
  const counts = { ...NONE, injected: 2, unchanged: 1, denied: 1, rejected: 1 };
  t.strictSame(await byResult('admissions_total'), counts);
  t.strictSame(await byResult('admission_duration_seconds_count'), counts);
  const { injected } = await byResult('admission_duration_seconds_sum');
  t.ok(injected > 0 && injected < 10, `${injected} s`);
  t.strictSame(await series(), before);
  t.matchStrict(await page(), `epitaph_webhook_build_info{version="${VERSION}"} 1\n`);
});

t.test('look-ups are counted, and so is an API server that hangs up during one', { skip }, async (t) => {
  const intercept = ({ path }) => path.includes('/slow/');
  const { host, requests } = await mockRegistry(t, { 'app:1': image({ Cmd: ['a'] }) }, { intercept });
  const { admit, connect, byResult } = await startWithMetrics(t, ['--resolve-images', `--allow-registry=${host}`]);
  t.strictSame(await byResult('image_lookups_total'), { found: 0, failed: 0 });
  for (const name of ['app:1', 'app:1', 'missing:1']) await admit(podOf(`${host}/${name}`));
  t.strictSame(await byResult('image_lookups_total'), { found: 2, failed: 1 });
  t.strictSame(await byResult('image_lookup_duration_seconds_count'), { found: 2, failed: 1 });

  const [socket, body] = [await connect(), JSON.stringify(reviewOf(podOf(`${host}/slow:1`)))];
  socket.write(postHead(body.length) + body);
  await until(() => requests.some(intercept));
  socket.destroy();
  await until(async () => (await byResult('admissions_total')).abandoned > 0);
  t.strictSame(await byResult('admissions_total'), { ...NONE, injected: 2, denied: 1, abandoned: 1 });
});

t.test('the expiry is that of the certificate in use', { skip }, async (t) => {
  const pod = withCertificate(createPod(t));
  const file = join(pod.dir, 'tls.crt');
  const endOf = (pem) => Date.parse(new X509Certificate(pem).validTo) / 1000;
  const { running, valueOf } = await startWithMetrics(t, [], { pod });
  const expiry = () => valueOf('certificate_expiry_timestamp_seconds');
  const first = endOf(readFileSync(file));
  t.equal(await expiry(), first);

  writeFileSync(file, 'junk');
  await running.logs('the last certificate stays');
  t.equal(await expiry(), first);

  const renewal = ['req', '-x509', '-key', join(pod.dir, 'tls.key'), '-days', '90', '-subj', '/CN=renewed'];
  const renewed = execFileSync('openssl', renewal);
  writeFileSync(file, renewed);
  await running.logs(/(using the certificate.*){2}/s);
  t.equal(await expiry(), endOf(renewed));
});

t.test('both ports have the metrics, and the plain one has nothing else', { skip }, async (t) => {
  const { address, ask, page, running } = await startWithMetrics(t);
  const { text, headers } = await ask('/metrics');
  t.equal(text, await page());
  t.matchStrict(headers['content-type'], /^text\/plain; version=0.0.4/);
  const body = JSON.stringify(reviewOf(podWith()));
  t.equal((await fetch(`http://${address}/mutate`, { method: 'POST', body })).status, 404);

  const second = await withCertificate(createPod(t)).run(['webhook', ...FLAGS, `--metrics-listen=${address}`]);
  t.matchStrict(second, { code: 125, stderr: /error: cannot listen on .*: give another --metrics-listen\n$/ });
  running.process.kill('SIGINT');
  t.equal((await running.done).code, 0, 'an open connection of Prometheus does not keep it running');
});

t.test(
  'promtool accepts the page, which has all that the alerts read',
  needs({ skip }, needsProgram('promtool')),
  async (t) => {
    const { admit, page } = await startWithMetrics(t);
    await admit(podWith());
    const input = await page();
    const check = createPod(t).spawn(['promtool', 'check', 'metrics']);
    check.process.stdin.end(input);
    t.hasStrict(await check.done, { code: 0, stderr: '' });

    const rules = readFileSync(ALERTS, 'utf8');
    for (const name of new Set(rules.match(/epitaph_\w+/g)))
      t.matchStrict(input, new RegExp(`^${name}[{ ]`, 'm'), name);
    for (const result of /result=~"(.*?)"/.exec(rules)[1].split('|'))
      t.matchStrict(input, `{result="${result}"}`, result);
  },
);
