import fc from 'fast-check';
import t from 'tap';
import { parse } from 'yaml';
import { describePeer } from '../../lib/graveyard/format/peer.js';
import { formatTombstone, MAX_TOMBSTONE_BYTES, readPlainFields } from '../../lib/graveyard/format/tombstone.js';
import { loadYaml, parseTombstone } from '../../lib/graveyard/read/read-tombstone.js';
import { holds, madeOf } from '../support/generated-text.js';

await loadYaml();

t.test('tombstones', async (t) => {
  const time = fc
    .date({ min: new Date(0), max: new Date('9999-01-01'), noInvalidDate: true })
    .map((date) => date.toISOString());
  const text = fc.string({ unit: 'binary', maxLength: 40 });
  const tombstones = fc.record(
    {
      Format: fc.constant(1),
      Instance: fc.string({ minLength: 1 }),
      Born: time,
      Message: text,
      Serves: fc.array(text, { minLength: 1 }),
      Reason: fc.constantFrom('Exited', 'NeverStarted'),
      ExitCode: fc.integer(),
      Died: time,
    },
    { requiredKeys: ['Format', 'Instance'] },
  );
  const sorted = (fields) => JSON.stringify(Object.entries(fields).sort());
  holds(t, tombstones, (tombstone) => {
    const written = formatTombstone(tombstone);
    const readings = [parse(written), readPlainFields(written), parseTombstone(written).tombstone];
    return readings.every((reading) => sorted(reading) === sorted(tombstone));
  });
  t.comment('no part of a file claims an end that the whole does not');
  holds(t, tombstones, fc.nat(400), (tombstone, cut) => {
    const part = parseTombstone(formatTombstone(tombstone).slice(0, cut)).tombstone;
    return !part?.Died || (part.Died === tombstone.Died && part.ExitCode === tombstone.ExitCode);
  });

  const junk = madeOf(
    'Born: ',
    'Died: ',
    'ExitCode: ',
    'Because: ',
    'Instance: ',
    '"2026-01-01T00:00:00Z"',
    '\n',
    '0',
    '[',
    ']',
    '{',
    '*a',
    '&a ',
    '!!',
    '- ',
    'null',
  );
  holds(t, junk, (file) => {
    const { tombstone, problem } = parseTombstone(file);
    return tombstone ? describePeer('a', tombstone, false).name === 'a' : problem.length > 0;
  });

  const huge = Array.from({ length: 500 }, () => '\u0001😀'.repeat(500));
  const lists = [
    'Serves',
    'Needs',
    'Notifiers',
    'PreviousBecause',
    'WaitingFor',
    'LastErrors',
    'Awaits',
    'Because',
    'ActedOn',
  ];
  const largest = formatTombstone({ ...Object.fromEntries(lists.map((key) => [key, huge])), Message: huge[0] });
  t.ok(Buffer.byteLength(largest) < MAX_TOMBSTONE_BYTES - 2048, 'whatever a wrapper has to say, readers will take it');
});
