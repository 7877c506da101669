import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createApi, needsApi, ready } from '../../support/kube-api.js';
import { actor, createPod } from '../../support/pod.js';
import { publishes } from '../../support/probing.js';
import { createCertificate } from '../../support/servers.js';

const WAIT = ['--name', 'job', '--birth-deps', 'k8s://db', '--birth-timeout', 'never', 'true'];

t.test('a 403 prints the missing Role once, and the wait goes on', needsApi, async (t) => {
  const api = await createApi(t, { containers: { db: ready } });
  api.intercept = (_request, response) => api.requests.length <= 3 && response.writeHead(403).end();
  const { code, stderr } = await api.start(WAIT).done;
  t.equal(code, 0);
  t.equal(stderr.split('kubectl -n batch create role epitaph --verb=list,watch --resource=pods').length, 2);
  t.matchStrict(stderr, '--serviceaccount=batch:worker');
  t.notMatch(stderr, 'signature', 'the token is not logged');
});

t.test('a server that the cluster CA did not sign gets no request', needsApi, async (t) => {
  const api = await createApi(t, { containers: { db: ready } });
  api.server.setSecureContext(createCertificate(api.pod.dir, 'stranger'));
  api.start(WAIT, { NODE_TLS_REJECT_UNAUTHORIZED: '0' });
  await publishes(api.pod, 'job', 'SELF_SIGNED');
  t.strictSame(api.requests, []);
});

t.test('an intermediate CA is trusted without its root, and its siblings are not', needsApi, async (t) => {
  const api = await createApi(t, { containers: { db: ready } });
  const issue = (name, issuer) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}`;
    const files = `-CA ${issuer}.crt -CAkey ${issuer}.key -keyout ${name}.key -out ${name}.crt`;
    const args = `${request} ${files} -addext subjectAltName=IP:127.0.0.1`.split(' ');
    execFileSync('openssl', args, { cwd: api.pod.dir, stdio: 'ignore' });
    const [key, cert] = ['key', 'crt'].map((kind) => readFileSync(join(api.pod.dir, `${name}.${kind}`)));
    return { key, cert };
  };
  createCertificate(api.pod.dir, 'root');
  writeFileSync(join(api.account, 'ca.crt'), issue('cluster', 'root').cert);
  api.server.setSecureContext(issue('sibling', 'root'));
  const wrapper = api.start(WAIT);
  await publishes(api.pod, 'job', 'UNABLE_TO');
  t.strictSame(api.requests, []);
  api.server.setSecureContext(issue('server', 'cluster'));
  t.equal(await wrapper.code, 0);
});

t.test('a certificate for another address is refused', needsApi, async (t) => {
  const api = await createApi(t, { containers: { db: ready } });
  const certificate = createCertificate(api.pod.dir, 'other', 'DNS:localhost');
  api.server.setSecureContext(certificate);
  writeFileSync(join(api.account, 'ca.crt'), certificate.cert);
  api.start(WAIT);
  await publishes(api.pod, 'job', 'ALTNAME_INVALID');
  t.strictSame(api.requests, []);
});

t.test('a death dependency warns when the API keeps failing', needsApi, async (t) => {
  const api = await createApi(t);
  api.intercept = (_request, response) => response.writeHead(503).end();
  await t.resolves(api.start(['--death-deps', 'k8s://db', ...actor()]).logs(/warning: cannot list this pod.*503/));
});

t.test('a pod without a token is told the setting', needsApi, async (t) => {
  const api = await createApi(t);
  rmSync(join(api.account, 'token'));
  await t.resolves(api.start(WAIT).logs('automountServiceAccountToken'));
});

t.test('a wrong pod name is said to be wrong', needsApi, async (t) => {
  const api = await createApi(t);
  await t.resolves(api.start(WAIT, { EPITAPH_POD_NAME: 'job' }).logs('no pod job in the namespace batch'));
});

t.test('outside Kubernetes it says so, and the wait times out', async (t) => {
  const result = await createPod(t).run(['--birth-deps', 'k8s://db', '--birth-timeout', '2s', 'true']);
  t.matchStrict(result, { code: 124, stderr: 'KUBERNETES_SERVICE_HOST is not set' });
});
