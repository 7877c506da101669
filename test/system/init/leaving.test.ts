import t from 'tap';
import { signalsOf, supervisorOf } from '../../support/peers.js';
import { actor, childrenOf, createPod, needs, needsInit, until } from '../../support/pod.js';

t.jobs = 3;

/** Resolves once the child is up and is the init's only child. */
async function alone(t, flags, command = actor('QUIT=5', 'TERM=143')) {
  const wrapper = createPod(t).start(['--birth-deps', 'file:///dev/null', ...flags, '--', ...command]);
  await wrapper.prints('up\n');
  await until(() => childrenOf(wrapper.pid).length === 1);
  return wrapper;
}

t.test('the supervisor leaves after the start, and its orders stand', needs(needsInit), async (t) => {
  const wrapper = await alone(t, ['--map-signal', 'TERM=QUIT,HUP=USR1,USR2=none']);
  for (const signal of ['SIGUSR2', 'SIGHUP']) wrapper.signal(signal);
  await wrapper.prints('USR1');
  t.strictSame(await signalsOf(wrapper), ['USR1']);
  t.equal(supervisorOf(wrapper), undefined);
  wrapper.signal('SIGTERM');
  t.matchStrict(await wrapper.done, { code: 5, stdout: /QUIT\n$/, stderr: /^(.*waiting for.*\n)?$/ });
});

t.test('one comes back for an exit that needs it', needs(needsInit), async (t) => {
  const hooked = await alone(t, ['--post-stop', 'exec:printenv EPITAPH_EVENT_REASON', '--forgive', 'terminated']);
  hooked.signal('SIGTERM');
  t.matchStrict(await hooked.done, { code: 0, stderr: /^Terminated$/m });

  const messy = await alone(t, [], ['sh', '-c', 'sleep 999 & echo up; read line; exit 4']);
  messy.tell('');
  t.matchStrict(await messy.done, { code: 4, stderr: 'sent TERM to what the child left behind' });
});

t.test('one comes for each restart, and a TERM that it missed ends them', needs(needsInit), async (t) => {
  const wrapper = await alone(t, ['--restart', 'always']);
  wrapper.tell('exit 1');
  await wrapper.prints('up\nup\n');
  await until(() => childrenOf(wrapper.pid).length === 1);
  wrapper.signal('SIGTERM');
  t.hasStrict(await wrapper.done, { code: 143, stdout: 'up\nup\nTERM\n' });
  t.notMatch(wrapper.stderr, 'supervisor');
});

t.test('it stays for a hook that must come before the stop signal', needs(needsInit), async (t) => {
  const wrapper = createPod(t).start(['--pre-stop', 'signal:USR1', '--pre-stop', 'sleep:50ms', ...actor('TERM=0')]);
  await wrapper.prints('up\n');
  t.strictSame(await signalsOf(wrapper), []);
  wrapper.signal('SIGTERM');
  t.matchStrict(await wrapper.done, { code: 0, stdout: /USR1\nTERM\n$/ });
});
