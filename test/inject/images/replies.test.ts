// Whatever a registry answers, a look-up gives a result or one plain line. Every request goes to this test's own mock.
import fc from 'fast-check';
import t from 'tap';
import { createResolver } from '../../../lib/inject/images/registry.js';
import { UsageError } from '../../../lib/log/errors.js';
import { printable } from '../../../lib/log/text.js';
import { anyText } from '../../support/generated-text.js';
import { image, index, mockRegistry, OCI, piece } from '../../support/registry.js';

const OPTIONS = { seed: 1, numRuns: 150 };
/** The resolver puts the message of any error into its line, so a crash shows only in the wording. */
const EXPLAINED = new RegExp(
  [
    /its (manifest|configuration) (is not valid JSON|has no valid .+|has the old schema .+)/,
    /it holds no container image for .+/,
    /its (ENTRYPOINT|CMD|STOPSIGNAL) differs between .+/,
    /the answer of HOST (is not valid JSON|has no token|has no valid .+)/,
    /HOST (has nothing with the digest .+|wants a login: .+|points to something that is not a URL|answered 500 .+)/,
  ]
    .map(({ source }) => `^${source}$`)
    .join('|'),
);

const CONFIG = {
  Entrypoint: ['/app'],
  Cmd: ['--serve'],
  StopSignal: 'SIGQUIT',
  Shell: ['sh', '-c'],
  Healthcheck: { Test: ['CMD', 'check'], Interval: 1e9, StartPeriod: 1e9, Retries: 1 },
};
const [amd64, arm64] = ['linux/amd64', 'linux/arm64/v8'].map((platform) => image(CONFIG, { platform }));
const jsonOf = ({ bytes }) => JSON.parse(bytes);

const junk = fc.oneof(fc.jsonValue({ maxDepth: 1 }), anyText, fc.constantFrom(undefined, null, '', 'a\nb\x1b', -1, 1));
const pathsOf = (value) =>
  typeof value === 'object'
    ? [[], ...Object.entries(value).flatMap(([key, child]) => pathsOf(child).map((path) => [key, ...path]))]
    : [[]];
function replaced(value, [key, ...path], replacement) {
  if (key === undefined) return replacement;
  if (typeof value !== 'object' || value === null) return value;
  return Object.assign(structuredClone(value), { [key]: replaced(value[key], path, replacement) });
}

/** Mostly the valid JSON with junk in one or two places, since random bytes never get past the parser. */
function damaged(valid) {
  const changes = fc.array(fc.tuple(fc.constantFrom(...pathsOf(valid)), junk), { minLength: 1, maxLength: 2 });
  const json = changes.map((list) => JSON.stringify(list.reduce((value, change) => replaced(value, ...change), valid)));
  return fc.oneof({ weight: 9, arbitrary: json }, fc.uint8Array()).map((content = '') => Buffer.from(content));
}

/** Looks an image up for each generated value. Each has a name of its own, so that no cache serves it. */
async function check(t, host, values, serve) {
  const resolve = createResolver({ env: {}, mirrors: [] });
  const counts = { read: 0, refused: 0 };
  const property = fc.asyncProperty(values, async (value) => {
    const name = `app${counts.read + counts.refused}:1`;
    serve(name, value);
    const result = await resolve(`${host}/${name}`, {}).catch((error) => error);
    counts[result instanceof Error ? 'refused' : 'read']++;
    if (result instanceof Error) {
      const cause = result.message.replace(`cannot read the image ${host}/${name}: `, '').replaceAll(host, 'HOST');
      if (result instanceof UsageError && printable(cause) === cause && EXPLAINED.test(cause)) return true;
      throw result;
    }
    const { entrypoint, cmd, stopSignal = '', shell = [], healthcheck: { test = [] } = {} } = result.config;
    const isText = [...entrypoint, ...cmd, stopSignal, ...shell, ...test].every((word) => typeof word === 'string');
    return isText && /@sha256:[0-9a-f]{64}$/.test(result.pinned);
  });
  await t.resolves(fc.assert(property, OPTIONS));
  t.ok(counts.read > 5 && counts.refused > 5, `both outcomes occur: ${JSON.stringify(counts)}`);
}

for (const [kind, valid, imageWith] of [
  ['index', index([amd64, arm64]), (bytes) => piece(OCI.index, bytes, [amd64, arm64])],
  ['manifest', amd64, (bytes) => piece(OCI.manifest, bytes, amd64.children)],
  [
    'configuration',
    amd64.children[0],
    (bytes) => {
      const blob = piece(OCI.config, bytes);
      return index([piece(OCI.manifest, { ...jsonOf(amd64), config: blob.descriptor }, [blob]), arm64]);
    },
  ],
]) {
  t.test(`any ${kind}`, async (t) => {
    const images = {};
    const { host } = await mockRegistry(t, images);
    await check(t, host, damaged(jsonOf(valid)), (name, bytes) => (images[name] = imageWith(bytes)));
  });
}

t.test('any challenge, and any answer of the token server', async (t) => {
  // No part spells a host, so every realm is a path on the mock, or is refused as no URL.
  const part = fc.constantFrom(
    ...['Bearer ', 'bearer ', 'Basic ', 'realm=', 'realm="/token"', 'REALM = /token', 'realm="urn:a"', 'service=a'],
    ...['scope="a, b"', '"', '\\"', '=', ',', ' ', '\t', '%', '?', '#', '\xff'],
  );
  const challenge = fc
    .tuple(fc.constantFrom('', 'Bearer ', 'Bearer realm="/token",'), fc.array(part, { maxLength: 6 }))
    .map((parts) => parts.flat().join(''));
  const replies = fc.record({
    challenge,
    status: fc.constantFrom(200, 200, 200, 401, 500),
    token: fc.oneof(fc.constant('{"token":"a"}'), damaged({ token: 'a', access_token: 'b', expires_in: 60 })),
  });
  let reply;
  const intercept = ({ query, path, authorization }, response) => {
    if (query.has('scope') || !/\/(manifests\/1|blobs\/.+)$/.test(path))
      return response.writeHead(reply.status).end(reply.token);
    return !authorization && response.writeHead(401, { 'www-authenticate': reply.challenge }).end();
  };
  const images = {};
  const { host } = await mockRegistry(t, images, { intercept });
  await check(t, host, replies, (name, value) => {
    images[name] = amd64;
    reply = value;
  });
});
