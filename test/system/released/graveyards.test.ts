// Each sample is a graveyard that a release wrote, beside what that release's `status --json` made of it.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { formatTombstone } from '../../../lib/graveyard/format/tombstone.js';
import { parseTombstone, readTombstone } from '../../../lib/graveyard/read/read-tombstone.js';
import { createPod, fixture } from '../../support/pod.js';

/** Keys that tell nothing about the wrapper's life, and that no reader needs. */
const UNUSED = ['Accepts', 'Saw'];
/** Keys that the reader works out for a tombstone that lacks them. */
const MIGRATED = ['Waits', 'ServesPeers', 'NeedsPeers'];
const omit = (fields, keys) => Object.fromEntries(Object.entries(fields).filter(([key]) => !keys.includes(key)));
const filesIn = (sample) => readdirSync(sample).filter((file) => !file.startsWith('.'));

// graveyard-1-full is from commit 595b41c. It has every key of format 1, two runs, and wrappers in each state of life.
// graveyard-1-peers also has the keys that give dependencies as data.
for (const name of ['graveyard-1', 'graveyard-1-full', 'graveyard-1-peers']) {
  const sample = fixture(`samples/${name}`);

  t.test(`${name}: every key is read`, async (t) => {
    for (const file of filesIn(sample)) {
      const { tombstone } = await readTombstone(join(sample, file));
      const written = omit(parse(readFileSync(join(sample, file), 'utf8')), UNUSED);
      const added = MIGRATED.filter((key) => !(key in written));
      t.strictSame(omit(tombstone, added), written, file);
    }
  });

  t.test(`${name}: status says what it said then`, async (t) => {
    const pod = createPod(t);
    // The copy has fresh heartbeats, so the wrappers that had not ended count as alive.
    cpSync(sample, pod.graveyard, { recursive: true });
    const entries = JSON.parse((await pod.run(['status', '--json'])).stdout);
    const expected = JSON.parse(readFileSync(`${sample}.json`, 'utf8'));
    const known = (entry) => Object.fromEntries(Object.keys(expected[0]).map((key) => [key, entry[key]]));
    t.strictSame(entries.map(known), expected);
  });
}

t.test('the migration works out from the labels what a wrapper publishes as data', async (t) => {
  const sample = fixture('samples/graveyard-1-peers');
  for (const file of filesIn(sample)) {
    const text = readFileSync(join(sample, file), 'utf8');
    const labelsOnly = formatTombstone(omit(parse(text), MIGRATED));
    t.equal(formatTombstone(parseTombstone(labelsOnly).tombstone), text, file);
  }
});
