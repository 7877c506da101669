// A real `epitaph webhook` on a free port.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { applyPatch, IMAGE, podSpec, WRAPPED } from '../manifests.js';
import { createPod, needsProgram } from '../pod.js';
import { createCertificate } from '../servers.js';
import { ask, reviewOf } from './client.js';

export const { skip } = needsProgram('openssl');
export const FLAGS = ['--image', IMAGE, '--listen=127.0.0.1:0', '--tls-cert=tls.crt', '--tls-key=tls.key'];

export const podWith = (parts, annotations) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: {
    generateName: 'report-',
    annotations: { 'epitaph/keystones': 'job', 'epitaph/sidecars': 'proxy', ...annotations },
  },
  spec: podSpec(parts),
});

/** The same, with wrappers on `job` and `proxy`. */
export const wrappedPodWith = (parts, annotations) => podWith(parts, { ...WRAPPED, ...annotations });

let pair;

/** Making a key blocks this process, while the webhooks of other tests time its clients and mocks. So all tests share one key. */
export function withCertificate(pod) {
  pair ??= createCertificate(pod.dir, 'tls');
  writeFileSync(join(pod.dir, 'tls.crt'), pair.cert);
  writeFileSync(join(pod.dir, 'tls.key'), pair.key);
  return pod;
}

/** `pod` is one that already has the certificate's files. */
export async function startWebhook(t, flags = [], { env, pod = withCertificate(createPod(t)) } = {}) {
  const running = pod.start(['webhook', ...FLAGS, ...flags], { env });
  await running.logs(/listening on .*\n/);
  const port = Number(/listening on .*:(\d+)/.exec(running.stderr)[1]);
  const agent = new Agent({ keepAlive: true, rejectUnauthorized: false });
  t.teardown(() => agent.destroy());

  return {
    running,
    port,
    ask: (path, body) => ask(agent, port, path, body),
    /** The response, and the object with the patch applied. */
    async admit(object, more, timeout = '30s') {
      const review = reviewOf(object, more);
      const { status, text } = await ask(agent, port, `/mutate?timeout=${timeout}`, JSON.stringify(review));
      if (status !== 200) throw new Error(`${status}: ${text}`);
      const { response, ...type } = JSON.parse(text);
      if (response.uid !== review.request.uid || type.apiVersion !== review.apiVersion) throw new Error(text);
      const patch = response.patch ? JSON.parse(Buffer.from(response.patch, 'base64')) : [];
      return { response, object: applyPatch(object, patch) };
    },
    /** Opens a raw connection, whose `ended` resolves with all that the webhook sent on it. */
    async connect() {
      const socket = connect({ host: '127.0.0.1', port, rejectUnauthorized: false });
      t.teardown(() => socket.destroy());
      socket.heard = '';
      socket.on('data', (bytes) => (socket.heard += bytes)).on('error', () => {});
      socket.ended = new Promise((resolve) => socket.on('close', () => resolve(socket.heard)));
      await once(socket, 'secureConnect');
      return socket;
    },
  };
}

export const postHead = (length) => `POST /mutate HTTP/1.1\r\nhost: webhook\r\ncontent-length: ${length}\r\n\r\n`;
