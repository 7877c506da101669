import { execFileSync } from 'node:child_process';
import { createPrivateKey } from 'node:crypto';
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod, until } from '../../support/pod.js';
import { createCertificate } from '../../support/servers.js';
import { FLAGS, podWith, skip, startWebhook } from '../../support/webhook/webhook.js';

t.jobs = 2;
const pairs = createPod(t);
const [one, two] = skip ? [] : ['one', 'two'].map((name) => createCertificate(pairs.dir, name));

function write(directory, { cert, key }) {
  if (cert !== undefined) writeFileSync(join(directory, 'tls.crt'), cert);
  if (key !== undefined) writeFileSync(join(directory, 'tls.key'), key);
}

async function servedBy(webhook) {
  const socket = await webhook.connect();
  const { subject } = socket.getPeerCertificate();
  socket.destroy();
  return subject.CN;
}

t.test('a Secret that the kubelet swaps is taken up, again and again, and no request fails', { skip }, async (t) => {
  const pod = createPod(t);
  const path = (name) => join(pod.dir, name);
  const publish = (version, pair) => {
    mkdirSync(path(`..${version}`));
    write(path(`..${version}`), pair);
    symlinkSync(`..${version}`, path('..data_tmp'));
    renameSync(path('..data_tmp'), path('..data'));
    rmSync(path(`..${version - 1}`), { recursive: true, force: true });
  };
  publish(1, one);
  for (const name of ['tls.crt', 'tls.key']) symlinkSync(`..data/${name}`, path(name));
  const webhook = await startWebhook(t, [], { pod });
  t.equal(await servedBy(webhook), 'one');
  // The webhook reads the pair twice after both files are swapped. The next change keeps the key, since that change may
  // come between the two files of the second reading.
  const renewal = ['req', '-x509', '-key', join(pairs.dir, 'two.key'), '-days', '1', '-subj', '/CN=renewed'];
  for (const [version, pair, name] of [
    [2, two, 'two'],
    [3, { ...two, cert: execFileSync('openssl', renewal) }, 'renewed'],
  ]) {
    publish(version, pair);
    await until(async () => (await webhook.admit(podWith())) && (await servedBy(webhook)) === name);
  }
  await webhook.running.logs(/(using the certificate with the serial number \w+, valid until 2.*){3}/s);
  t.notMatch(webhook.running.stderr, 'warning');
});

t.test('half a pair leaves the last one in force', { skip }, async (t) => {
  const pod = createPod(t);
  write(pod.dir, one);
  const webhook = await startWebhook(t, [], { pod });
  write(pod.dir, { cert: two.cert });
  await webhook.running.logs('the last certificate stays: tls.key is not the key');
  t.equal(await servedBy(webhook), 'one');
  write(pod.dir, { key: two.key });
  t.ok(await until(async () => (await servedBy(webhook)) === 'two'));
});

t.test('files are read as Windows saves them, and with both parts in each', { skip }, async (t) => {
  const pod = createPod(t);
  const text = `\ufeff${one.key}${one.cert}`.replaceAll('\n', '\r\n');
  write(pod.dir, { cert: Buffer.from(text, 'utf16le'), key: text });
  t.equal(await servedBy(await startWebhook(t, [], { pod })), 'one');
});

t.test('a pair that cannot be used is refused at the start, with the cause', { skip }, async (t) => {
  const locked = createPrivateKey(one.key).export({
    format: 'pem',
    type: 'pkcs8',
    cipher: 'aes-128-cbc',
    passphrase: 'a',
  });
  for (const [pair, stderr] of [
    [{ key: one.key }, /--tls-cert: cannot read tls.crt \(ENOENT\)/],
    [{ cert: one.key, key: one.cert }, /--tls-cert: tls.crt holds no valid certificate/],
    [{ ...one, key: '' }, /--tls-key: tls.key holds no valid private key/],
    [{ ...one, key: locked }, /has a passphrase/],
    [{ ...one, key: two.key }, /tls.key is not the key of the first certificate in tls.crt/],
  ]) {
    const pod = createPod(t);
    write(pod.dir, pair);
    t.matchStrict(await pod.run(['webhook', ...FLAGS]), { code: 2, stderr });
  }
});
