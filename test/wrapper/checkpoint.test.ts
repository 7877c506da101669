import t from 'tap';
import { Hooks } from '../../lib/actions/hooks.js';
import { CommandSessions } from '../../lib/io/signals.js';
import { CheckpointKeeper } from '../../lib/wrapper/checkpoint.js';

const ACTIONS = [1, 2, 3].map((signal) => ({ kind: 'signal', label: `signal:${signal}`, signal }));

/** A supervisor that takes over what `last` had saved, and is asked for the hook. It gives each of its checkpoints. */
async function supervise(hook, last = { notes: new Map(), ran: [] }) {
  const [saved, warnings, ran, notes] = [[], [], [...last.ran], structuredClone(last.notes)];
  const recovery = {
    checkpoint: last.checkpoint,
    notes: structuredClone(notes),
    note: (key, value) => notes.set(key, structuredClone(value)),
    commit: (checkpoint) => saved.push(structuredClone({ checkpoint, notes, ran })),
  };
  const log = (level, line) => level === 'warn' && warnings.push(line);
  const keeper = new CheckpointKeeper(recovery, new CommandSessions(), log);
  const context = { env: {}, timeout: 'never', signalChild: (signal) => ran.push(signal) };
  const hooks = new Hooks({ [hook]: ACTIONS }, context, log, (label) => keeper.keepAction(label), keeper);
  hooks.resume();
  if (hook === 'on-peer-exit') hooks.observe({ name: 'db', end: { id: 'db@1' } }, false);
  else await hooks.runOnce(hook, 'once', {});
  await hooks.drain();
  return { saved, warnings, ran };
}

for (const hook of ['pre-stop', 'post-stop', 'on-peer-exit']) {
  t.test(`whichever checkpoint is the last, each action of --${hook} runs once or is reported`, async (t) => {
    const first = await supervise(hook);
    t.strictSame(first.ran, [1, 2, 3]);
    t.ok(first.saved.length >= 6, 'one before and one after each action');
    for (const last of first.saved) {
      const { ran, warnings } = await supervise(hook, last);
      const cutOff = last.checkpoint.actions.map(() => last.ran.length + 1);
      t.strictSame([...ran, ...cutOff].sort(), [1, 2, 3]);
      t.equal(warnings.length, cutOff.length);
    }
  });
}
