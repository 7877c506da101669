// Each version fills a graveyard with wrappers in every state. The tombstones, and what each version's `status --json`
// makes of them, must hold all that the released version gives. More fields are welcome, and texts may be reworded.
import t from 'tap';
import { sh } from '../fixtures/group.js';
import { until } from '../fixtures/pod.js';
import { BOTH, createMixedPod, current, IGNORES_TERM, released, releasedFile } from './fixtures/versions.js';

/** Fields for people to read, and ids that differ each time. */
const FREE_TEXT = ['Message', 'message', 'why', 'Instance', 'PreviousInstance', 'Revision'];

/** A value less its wording: a time is only a time, and "job:exited" is only about job. */
function meaningOf(value, key) {
  if (value === null) return null;
  if (FREE_TEXT.includes(key)) return typeof value;
  if (Array.isArray(value)) return value.map((item) => meaningOf(item, key));
  if (typeof value === 'object') {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, meaningOf(item, key)]));
  }
  if (typeof value !== 'string') return value;
  return /^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(value) ? 'a time' : /^[\w.-]*/.exec(value)[0];
}

async function fillGraveyard(t, version) {
  const pod = createMixedPod(t);
  const roles = ['--keystones', 'job', '--sidecars', 'proxy'];
  const wrap = (name, flags, command) => pod.wrap(version, name, flags, command);
  wrap('proxy', [...roles, '--notifier', 'reload=signal:HUP']);
  wrap('job', [...roles, '--vital-deps', 'proxy']);
  wrap('starting', ['--ready', pod.file('never')]);
  wrap('hen', ['--birth-deps', 'egg', '--birth-timeout', 'never']);
  // A cycle is listed from whichever appeared first.
  await pod.has('hen', 'Appeared');
  wrap('egg', ['--birth-deps', 'hen', '--birth-timeout', 'never']);
  wrap('misspelt', ['--death-deps', 'jbo']);
  wrap('retried', ['--restart', 'on-failure'], sh('mkdir once && exit 1; touch twice; read code'));
  const [stopping, lost] = await Promise.all([
    pod.running(version, 'stopping', ['--grace-period', 'never'], IGNORES_TERM),
    pod.running(version, 'lost'),
  ]);
  await Promise.all([pod.has('stopping', 'Ready'), pod.has('lost', 'Ready')]);
  stopping.signal('SIGTERM');
  lost.signal('SIGKILL');

  // Twice each, so that they have predecessors.
  for (const round of [1, 2]) {
    const helper = wrap('helper', ['--death-deps', 'failed']);
    await helper.prints('up');
    await until(() => pod.tombstone('helper')?.Generation === round && pod.tombstone('helper').Ready);
    await wrap('failed', [], sh('exit 3')).done;
    await helper.done;
  }
  const crashing = wrap('crashing', ['--restart=always', '--max-restarts=unlimited', '--run-id=apart'], ['false']);
  const { Restarting } = await pod.has('.runs/apart/crashing', 'Restarting');
  await crashing.destroy();

  await Promise.all([
    ...['job', 'misspelt'].map((name) => pod.has(name, 'Ready')),
    ...['hen', 'egg'].map((name) => until(() => pod.tombstone(name)?.Awaits?.length === 2)),
    pod.has('starting', 'LastErrors'),
    pod.has('stopping', 'Stopping'),
    until(() => pod.tombstone('retried')?.Restarts && pod.tombstone('retried').Ready),
    lost.done,
  ]);

  const status = {};
  for (const reader of BOTH) {
    const entries = JSON.parse((await pod.run(reader, ['status', '--json'])).stdout);
    status[reader.label] = meaningOf(Object.fromEntries(entries.map((entry) => [entry.name, entry])));
  }
  const tombstones = Object.keys(status.released).map((name) => [name, pod.tombstone(name)]);
  const answers = JSON.parse((await pod.run(version, ['notify', 'reload', '--json'])).stdout);
  return {
    status,
    answers: meaningOf(answers),
    tombstones: meaningOf({ ...Object.fromEntries(tombstones), crashing: { Restarting } }),
  };
}

/** `found`, less the fields that `wanted` lacks. Lists must have the same length. */
function limitedTo(wanted, found) {
  if (!wanted || !found || typeof wanted !== 'object' || typeof found !== 'object') return found;
  if (Array.isArray(found)) return found.map((item, index) => limitedTo(wanted[index], item));
  return Object.fromEntries(Object.keys(wanted).map((key) => [key, limitedTo(wanted[key], found[key])]));
}

t.test('tombstones and JSON', async (t) => {
  const [before, now] = await Promise.all([fillGraveyard(t, released), fillGraveyard(t, current)]);
  const holdsAll = (found, wanted, title) => t.strictSame(limitedTo(wanted, found), wanted, title);

  const keys = releasedFile('lib/graveyard/tombstone.ts').match(/(?<=^ {2})[A-Z]\w+(?=: ')/gm);
  const written = new Set(Object.values(before.tombstones).flatMap(Object.keys));
  t.strictSame([...written].sort(), keys.toSorted(), 'every released key is in use here');
  const entries = Object.values(before.status.released);
  const isUnused = (field) => entries.every((entry) => !entry[field] || entry[field].length === 0);
  t.strictSame(Object.keys(entries[0]).filter(isUnused), [], 'as is every released field of status');
  const states = [...new Set(entries.map(({ state }) => state))].sort();
  t.strictSame(states, ['exited', 'lost', 'ready', 'started', 'stopping', 'waiting'], 'and every state');

  // A later format only adds keys, so its number may rise.
  for (const [name, tombstone] of Object.entries(now.tombstones)) {
    if (tombstone.Format > 1) tombstone.Format = before.tombstones[name].Format;
  }
  holdsAll(now.tombstones, before.tombstones, 'tombstones');
  holdsAll(before.status.current, before.status.released, 'current status of released wrappers');
  holdsAll(now.status.released, before.status.released, 'released status of current wrappers');
  holdsAll(now.status.current, before.status.released, 'current status of current wrappers');
  holdsAll(now.answers, before.answers, 'the answers to notify');
});
