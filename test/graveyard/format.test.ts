import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { Layout } from '../../lib/graveyard/format/layout.js';
import { describePeer } from '../../lib/graveyard/format/peer.js';
import { formatTombstone, MAX_TOMBSTONE_BYTES, readPlainFields } from '../../lib/graveyard/format/tombstone.js';
import { loadYaml, parseTombstone, readTombstone } from '../../lib/graveyard/read/read-tombstone.js';
import { renderReport } from '../../lib/status/render.js';
import { makeReport } from '../../lib/status/report.js';
import { holds, madeOf } from '../support/generated-text.js';

await loadYaml();

const KEYS_OF = {
  integer: 'Generation Revision Run PreviousExitCode PreviousChildExitCode Restarts ChildExitCode ExitCode',
  text: 'BootId Role CopyOf Host PlatformRestart PreviousInstance PreviousReason PreviousReached HealthError Message',
  time: 'Appeared Born Ready Unhealthy Restarting Stopping Died',
  list: 'Members Serves ServesPeers Needs NeedsPeers Notifiers PreviousBecause WaitingFor LastErrors Awaits Because ActedOn',
};
const fieldsOf = (kind, value) => Object.fromEntries(KEYS_OF[kind].split(' ').map((key) => [key, value]));
const KEYS = ['Format', 'Instance', 'Reason', 'Waits', ...Object.values(KEYS_OF).join(' ').split(' ')];
/** The reader adds the second key to a tombstone that has only the first, so a wrapper writes both. */
const DATA_KEYS = { Serves: 'ServesPeers', Needs: 'NeedsPeers', WaitingFor: 'Waits' };

const time = fc
  .date({ min: new Date(0), max: new Date('9999-01-01'), noInvalidDate: true })
  .map((date) => date.toISOString());
const text = fc.string({ unit: 'binary', maxLength: 40 });
const listOf = (item) => fc.array(item, { minLength: 1, maxLength: 3 });
const FIELDS = Object.entries({
  ...fieldsOf('integer', fc.integer()),
  ...fieldsOf('text', text),
  ...fieldsOf('time', time),
  ...fieldsOf('list', listOf(text)),
  Waits: listOf(fc.record({ label: text, peer: text, error: text }, { requiredKeys: ['label'] })),
  Reason: fc.constantFrom('Exited', 'Released', 'Interrupted', 'Terminated', 'NeverStarted'),
}).map(([key, value]) => fc.tuple(fc.constant(key), value));
const tombstones = fc
  .tuple(
    fc.string({ minLength: 1 }),
    fc.array(fc.oneof(...FIELDS), { maxLength: 6 }).map(Object.fromEntries),
    fc.option(fc.record({ ExitCode: fc.integer(), Died: time })),
  )
  .map(([Instance, fields, end]) => ({ Format: 1, Instance, ...fields, ...end }));

/** For the properties that go through the YAML library, which is slow. */
const holdsInFewerRuns = (t, ...property) =>
  t.doesNotThrow(() => fc.assert(fc.property(...property), { seed: 1, numRuns: 400 }));

/** Whether the reader refuses the file with a reason, or gives a tombstone that every later stage can use. */
function isHandled({ tombstone, problem }) {
  if (!tombstone) return problem.length > 0;
  const peer = describePeer('a', tombstone, false);
  const report = makeReport([{ name: 'a', peer, tombstone }], new Layout('/no/such/graveyard', undefined));
  const terminal = { width: 80, paint: (_colour, text) => text };
  return peer.name === 'a' && renderReport(report, Date.now(), terminal).startsWith('NAME');
}

t.test('what is written reads back the same, with or without the YAML library', async (t) => {
  const sorted = (fields) => JSON.stringify(Object.entries(fields).sort(([a], [b]) => (a < b ? -1 : 1)));
  holds(t, tombstones, (tombstone) => {
    const written = formatTombstone(tombstone);
    const read = parseTombstone(written).tombstone;
    for (const [labels, data] of Object.entries(DATA_KEYS))
      if (tombstone[labels] && !tombstone[data]) delete read[data];
    return [parse(written), readPlainFields(written), read].every((reading) => sorted(reading) === sorted(tombstone));
  });
});

t.test('no part of a file claims an end that the whole does not', async (t) => {
  holdsInFewerRuns(t, tombstones, fc.nat(80), fc.nat(), (tombstone, missing, anywhere) => {
    const written = formatTombstone(tombstone);
    return [Math.max(written.length - missing, 0), anywhere % written.length].every((cut) => {
      const part = parseTombstone(written.slice(0, cut)).tombstone;
      return !part?.Died || (part.Died === tombstone.Died && part.ExitCode === tombstone.ExitCode);
    });
  });
});

t.test('any text gives a tombstone or a refusal', async (t) => {
  const keys = ['Born: ', 'Died: ', 'ExitCode: ', 'Because: ', 'Instance: ', 'Waits: ', '__proto__: '];
  const junk = madeOf(...keys, '"2026-01-01T00:00:00Z"', '\n', '0', '[', ']', '{', '*a', '&a ', '!!', '- ', 'null');
  holds(t, junk, (file) => isHandled(parseTombstone(file)));
});

t.test('so does any JSON or YAML value, as the whole file or under any key', async (t) => {
  const value = fc.oneof(
    fc.anything({ maxDepth: 2, maxKeys: 3, key: fc.constantFrom('label', 'peer', 'error', 'toString', '__proto__') }),
    listOf(fc.record({ label: text, peer: fc.jsonValue({ maxDepth: 1 }) })),
    time,
  );
  const fields = fc.dictionary(fc.constantFrom(...KEYS), value, { maxKeys: 3 });
  const asLines = (fields) => Object.entries(fields).map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`);
  const files = fc.oneof(
    value.map((whole) => stringify(whole) ?? ''),
    fields.map((fields) => stringify({ Instance: 'x', ...fields })),
    fields.map((fields) => JSON.stringify({ Instance: 'x', ...fields })),
    fields.map((fields) => asLines({ Instance: 'x', ...fields }).join('')),
  );
  holdsInFewerRuns(t, files, (file) => isHandled(parseTombstone(file)));
});

t.test('so do any bytes in a file, and a tombstone with a few bytes overwritten', async (t) => {
  const path = join(mkdtempSync(join(tmpdir(), 'epitaph-')), 'a');
  t.teardown(() => rmSync(dirname(path), { recursive: true }));
  const damaged = fc.tuple(tombstones, fc.uint8Array({ maxLength: 4 }), fc.nat()).map(([tombstone, bytes, at]) => {
    const file = Buffer.from(formatTombstone(tombstone));
    Buffer.from(bytes).copy(file, at % file.length);
    return file;
  });
  const property = fc.asyncProperty(fc.oneof(fc.uint8Array({ maxLength: 200 }), damaged), async (bytes) => {
    writeFileSync(path, bytes);
    return isHandled(await readTombstone(path));
  });
  await t.resolves(fc.assert(property, { seed: 1, numRuns: 300 }));
});

t.test('whatever a wrapper has to say, readers will take it', async (t) => {
  for (const list of [Array(50).fill('\u0001😀'.repeat(500)), Array(1000).fill('sidecar')]) {
    const [item] = list;
    const Waits = list.map((label) => ({ label, peer: label, error: label }));
    const largest = formatTombstone({ Instance: 'x', ...fieldsOf('list', list), ...fieldsOf('text', item), Waits });
    t.ok(Buffer.byteLength(largest) < MAX_TOMBSTONE_BYTES - 2048);
    t.ok(parseTombstone(largest).tombstone.Waits.length > 0);
  }
});

t.test('a tombstone that names its dependencies only by labels is given the peers as data', async (t) => {
  const read = (fields) => parseTombstone(formatTombstone({ Format: 1, Instance: 'x', ...fields })).tombstone;
  const probes = ['tcp://db:5432', 'k8s://db:ready', 'exec:"ready"', 'exec:pg_isready', 'file:///done:exited'];
  const peers = ['job:exited with 0', 'job:exited', 'exec:failed', 'worker.2:succeeded', 'a_b-c:started'];
  const { ServesPeers, NeedsPeers } = read({ Serves: [...probes, ...peers], Needs: probes });
  t.strictSame([ServesPeers, NeedsPeers], [['job', 'exec', 'worker.2', 'a_b-c'], []]);
  const LastErrors = ['http://a/b: HTTP 503: busy'];
  t.strictSame(read({ WaitingFor: ['db:ready', 'http://a', 'http://a/b'], LastErrors }).Waits, [
    { label: 'db:ready', peer: 'db', error: undefined },
    { label: 'http://a', peer: undefined, error: undefined },
    { label: 'http://a/b', peer: undefined, error: 'HTTP 503: busy' },
  ]);
  const published = { Waits: [{ label: 'db:ready' }], ServesPeers: ['other'] };
  const { Waits, ServesPeers: served } = read({ WaitingFor: ['db:ready'], Serves: ['job:exited'], ...published });
  t.strictSame({ Waits, ServesPeers: served }, published, 'but published data wins over the labels');
});
