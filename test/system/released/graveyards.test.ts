// Each sample is a graveyard that a release wrote, beside what that release's `status --json` made of it.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { readTombstone } from '../../../lib/graveyard/read/read-tombstone.js';
import { createPod, fixture } from '../../support/pod.js';

/** Keys that tell nothing about the wrapper's life, and that no reader needs. */
const UNUSED = ['Accepts', 'Saw'];
const used = (fields) => Object.fromEntries(Object.entries(fields).filter(([key]) => !UNUSED.includes(key)));

// graveyard-1-full is from commit 595b41c. It has every key of format 1, two runs, and wrappers in each state of life.
for (const name of ['graveyard-1', 'graveyard-1-full']) {
  const sample = fixture(`samples/${name}`);

  t.test(`${name}: every key is read`, async (t) => {
    for (const file of readdirSync(sample).filter((file) => !file.startsWith('.'))) {
      const { tombstone } = await readTombstone(join(sample, file));
      t.strictSame(used(tombstone), used(parse(readFileSync(join(sample, file), 'utf8'))), file);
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
