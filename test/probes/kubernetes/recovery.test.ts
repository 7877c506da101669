import t from 'tap';
import { createApi, needsApi, ready, running } from '../../support/kube-api.js';
import { needs, until } from '../../support/pod.js';

t.jobs = 2;

async function watching(t) {
  const api = await createApi(t);
  const wrapper = api.start(['--birth-deps', 'k8s://db', '--birth-timeout', 'never', 'true']);
  const watch = await api.watched();
  // From here on the test alone writes to this watch.
  api.watches.delete(watch);
  return { api, wrapper, watch };
}

function answerOnce(api, status, headers = {}) {
  api.intercept = (_request, response) => {
    api.intercept = undefined;
    return response.writeHead(status, headers).end();
  };
}

const event = (type, object) => `${JSON.stringify({ type, object })}\n`;

t.test('a watch that falls silent is replaced', needs(needsApi), async (t) => {
  const { api, wrapper } = await watching(t);
  api.set('db', ready);
  t.equal(await wrapper.code, 0);
  t.strictSame(api.verbs(), ['list', 'watch', 'watch']);
});

t.test('a dropped watch resumes after the last whole event', needs(needsApi), async (t) => {
  const { api, wrapper, watch } = await watching(t);
  api.set('db', running);
  api.set('db', ready);
  watch.write(`${event('BOOKMARK', { metadata: { resourceVersion: '2' } })}{"type":"MODI`, () => watch.socket.end());
  t.equal(await wrapper.code, 0);
  t.strictSame(api.verbs(), ['list', 'watch', 'watch']);
  t.equal(api.requests[2].query.resourceVersion, '2');
});

t.test('an event may come in pieces', needs(needsApi), async (t) => {
  const { api, wrapper, watch } = await watching(t);
  const spec = { containers: [{ name: 'db', env: [{ name: 'LONG', value: 'é'.repeat(200_000) }] }] };
  watch.write(event('MODIFIED', { spec, status: { containerStatuses: [{ name: 'db', ...ready }] } }));
  t.equal(await wrapper.code, 0);
  t.strictSame(api.verbs(), ['list', 'watch']);
});

for (const [what, text] of [
  ['a 410 event', event('ERROR', { kind: 'Status', code: 410, reason: 'Expired' })],
  ['a line that is not JSON', '<html>\n'],
]) {
  t.test(`${what} leads to a new list`, needs(needsApi), async (t) => {
    const { api, wrapper, watch } = await watching(t);
    api.set('db', ready);
    watch.write(text);
    t.equal(await wrapper.code, 0);
    t.strictSame(api.verbs().slice(0, 3), ['list', 'watch', 'list']);
  });
}

t.test('a 410 answer leads to a new list', needs(needsApi), async (t) => {
  const { api, wrapper, watch } = await watching(t);
  api.set('db', ready);
  answerOnce(api, 410);
  watch.end();
  t.equal(await wrapper.code, 0);
  t.strictSame(api.verbs().slice(0, 4), ['list', 'watch', 'watch', 'list']);
});

t.test('a 429 is not retried before its Retry-After', needs(needsApi), async (t) => {
  const api = await createApi(t, { containers: { db: ready } });
  answerOnce(api, 429, { 'retry-after': '2' });
  t.equal(await api.start(['--birth-deps', 'k8s://db', 'true']).code, 0);
  const [refused, retried] = api.requests;
  t.ok(retried.time - refused.time > 1900);
});

for (const [what, verb, status] of [
  ['a failing server', 'list', 503],
  ['a server that ends each watch at once', 'watch', 200],
]) {
  t.test(`${what} is asked ever less often`, needs(needsApi), async (t) => {
    const api = await createApi(t);
    api.intercept = (request, response) => request.verb === verb && response.writeHead(status).end();
    const wrapper = api.start(['--birth-deps', 'k8s://db', '--birth-timeout', 'never', 'true']);
    await until(() => api.requests.length >= 7);
    t.ok(api.requests[6].time - api.requests[5].time > 700);
    api.intercept = undefined;
    api.set('db', ready);
    t.equal(await wrapper.code, 0);
  });
}

t.test('a rotated token is read again', needs(needsApi), async (t) => {
  const { api, wrapper, watch } = await watching(t);
  api.rotateToken();
  api.set('db', ready);
  watch.end();
  t.equal(await wrapper.code, 0);
});
