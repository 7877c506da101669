import t from 'tap';
import { supervisorOf } from '../../support/peers.js';
import {
  childrenOf,
  createPod,
  epitaph,
  needs,
  needsInit,
  needsNamespaces,
  needsProgram,
  needsRoot,
  until,
} from '../../support/pod.js';
import { needsCompiler, needsSmallAddressSpace, program, signalsIn } from '../../support/programs.js';

const WAITS = ['sh', '-c', 'echo up; read line; exit 3'];

for (const [title, args, env, expected] of [
  ['after --', ['--', ...WAITS], {}, 1],
  ['with no --', WAITS, {}, 1],
  ['with a flag', ['--run-timeout', '1h', ...WAITS], {}, 2],
  ['with a variable', WAITS, { EPITAPH_RUN_TIMEOUT: '1h' }, 2],
]) {
  t.test(
    `a command ${title} has ${expected === 1 ? 'no' : 'a'} supervisor, and nothing is logged`,
    needsInit,
    async (t) => {
      const wrapper = createPod(t).start(args, { env });
      await wrapper.prints('up');
      t.equal(childrenOf(wrapper.pid).length, expected);
      wrapper.tell('');
      t.matchStrict(await wrapper.done, { code: 3, stderr: /^$/ });
    },
  );
}

t.test('a late supervisor knows of a TERM that the init passed on', needsInit, async (t) => {
  // The worker outlasts the 2 s that leftovers get when there is no stop.
  const worker = 'trap "sleep 3; echo cleaned; exit" TERM; echo up; while :; do sleep 0.05; done';
  const wrapper = createPod(t).start(['sh', '-c', 'sh -c "$0" & wait', worker]);
  await wrapper.prints('up');
  wrapper.signal('SIGTERM');
  t.matchStrict(await wrapper.done, { code: 143, stdout: 'cleaned' });
});

t.test('a late supervisor works in a directory that has been removed', needsInit, async (t) => {
  const script = 'mkdir gone; cd gone; exec "$@" -- sh -c \'rmdir "$PWD"; sleep 999 & exit 4\'';
  t.matchStrict(await createPod(t).spawn(['sh', '-c', script, 'sh', ...epitaph]).done, {
    code: 4,
    stderr: 'sent TERM',
  });
});

t.test(
  'a signal that is refused starts a supervisor to say so',
  needs(needsInit, needsRoot, needsProgram('setpriv')),
  async (t) => {
    const wrapper = createPod(t).spawn([
      'setpriv',
      '--bounding-set=-kill',
      ...epitaph,
      'setpriv',
      '--reuid=65534',
      ...WAITS,
    ]);
    await wrapper.prints('up');
    t.equal(supervisorOf(wrapper), undefined);
    wrapper.signal('SIGTERM');
    await wrapper.logs('CAP_KILL');
    wrapper.tell('');
    t.equal(await wrapper.code, 3);
  },
);

t.test('a TERM is not lost behind 10,000 real-time signals', needs(needsInit, needsCompiler), async (t) => {
  const pod = createPod(t);
  const wrapper = pod.wrap('app', ['--log-level', 'debug'], [program('listen')]);
  await wrapper.prints('up');
  for (let count = 0; count < 10_000; count++) wrapper.signal(40);
  wrapper.signal('SIGTERM');
  await pod.has('app', 'Stopping');
  await until(() => signalsIn(wrapper.stdout).length === 10_001);
  t.ok(wrapper.stderr.split('got signal 40').length < 10_000, 'since the supervisor need not hear of each');
});

t.test(
  'if no supervisor can be started, PID 1 does not call it a success to cut leftovers off',
  needs(needsInit, needsNamespaces, needsSmallAddressSpace),
  async (t) => {
    const pod = createPod(t);
    const limited = (script, exec) =>
      pod.spawn(['sh', '-c', `ulimit -v 1000000; ${exec}`, 'sh', ...epitaph, 'sh', '-c', script], { isolated: true })
        .done;
    t.matchStrict(await limited('sleep 999 &', 'exec "$@"'), { code: 125, stderr: 'what it left running is cut off' });
    t.hasStrict(await limited('sleep 999 & exit 3', 'exec "$@"'), { code: 3 });
    t.hasStrict(await limited('sleep 999 &', '"$@"; exit'), { code: 0 }, 'on a host they live on');
  },
);
