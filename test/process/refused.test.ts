import t from 'tap';
import { endOf } from '../support/peers.js';
import { createPod, epitaph, needs, needsProgram, needsRoot } from '../support/pod.js';

const needsUsers = needs(needsRoot, needsProgram('setpriv'));

/** A wrapper with no CAP_KILL, whose child has become another user. The child ends with its stdin. */
async function startUnkillable(t, ...flags) {
  const pod = createPod(t);
  const child = ['setpriv', '--reuid=65534', 'sh', '-c', 'echo up; read line; exit 7'];
  const wrapper = pod.spawn(['setpriv', '--bounding-set=-kill', ...epitaph, '--name', 'app', ...flags, '--', ...child]);
  await wrapper.prints('up');
  return { pod, wrapper };
}

for (const scope of ['child', 'group']) {
  t.test(`a TERM that cannot be delivered to the ${scope} is an error`, needs(needsUsers), async (t) => {
    const { pod, wrapper } = await startUnkillable(t, '--signal-scope', scope);
    wrapper.signal('SIGTERM');
    await wrapper.logs(/error: TERM could not be sent .*EPERM.*CAP_KILL/);
    wrapper.tell('');
    t.notMatch((await wrapper.done).stderr, /sent TERM|passing/);
    t.strictSame(endOf(pod, 'app'), ['Exited', 7, 7], 'and the child keeps its own end');
  });
}

t.test('a child that cannot be killed is given no exit code', needs(needsUsers), async (t) => {
  const { pod, wrapper } = await startUnkillable(t, '--grace-period', '0', '--notifier', 'reload=signal:HUP');
  t.matchStrict(await pod.run(['notify', 'reload']), { code: 1, stdout: 'CAP_KILL' });
  t.equal((await pod.run(['stop', 'app'])).code, 0);
  await wrapper.logs(/error: the child could not be stopped.*KILL.*CAP_KILL/);
  t.strictSame(endOf(pod, 'app'), ['Interrupted', 125, undefined]);
  t.notMatch(wrapper.stderr, /exited with|sending KILL/);
});
