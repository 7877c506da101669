import t from 'tap';
import { createCluster, podSpec, wrapped } from '../../support/kubectl.js';
import { freeze } from '../../support/peers.js';
import { FREEZE_AND_THAW, STEERED, UNDO } from '../../support/undo.js';

t.setTimeout(0);

t.test('a pod takes a silent caller for cut off, and keeps waiting for one that is only slow', async (t) => {
  const start = async () => {
    const cluster = createCluster(t);
    cluster.list([podSpec('0', [wrapped('db', FREEZE_AND_THAW)])]);
    const db = await cluster.wrap('0', 'db', FREEZE_AND_THAW);
    const caller = cluster.start([...UNDO, ...STEERED]);
    await caller.logs('begun');
    return { db, caller };
  };
  const slow = await start();
  const silent = await start();
  // As when the network breaks, the connection stays open and nothing comes through it.
  const wake = freeze(silent.caller);
  await silent.db.logs('running the undo thaw early: its caller has gone');
  wake();
  slow.caller.tell('0');
  t.strictSame([await silent.caller.code, await slow.caller.code], [1, 0]);
});
