import { chmodSync, readFileSync } from 'node:fs';
import t from 'tap';
import {
  childrenOf,
  createPod,
  hasEnded,
  needs,
  needsInit,
  needsProgram,
  needsRoot,
  stateOf,
  until,
} from '../support/pod.js';
import { needsCompiler, program, signalsIn } from '../support/programs.js';

const needsBoth = needs(needsInit, needsCompiler);

async function startWrapper(t, command) {
  const pod = createPod(t);
  chmodSync(pod.dir, 0o755);
  const wrapper = pod.start(['--run-timeout', '1h', '--', ...command]);
  await wrapper.prints(/up \d+\n/);
  const child = Number(/up (\d+)/.exec(wrapper.stdout)[1]);
  return { wrapper, child, supervisor: childrenOf(wrapper.pid).find((pid) => pid !== child) };
}

t.test('a killed wrapper takes its child and its supervisor with it', needsBoth, async (t) => {
  const { wrapper, child, supervisor } = await startWrapper(t, [program('listen')]);
  process.kill(wrapper.pid, 'SIGSTOP');
  await until(() => stateOf(wrapper.pid) === 'T');
  process.kill(supervisor, 'SIGSTOP');
  wrapper.signal('SIGKILL');
  await until(() => hasEnded(child) && hasEnded(supervisor));
  t.strictSame(signalsIn((await wrapper.done).stdout), [], 'by KILL');
});

t.test(
  'a killed wrapper takes even a child that has changed user',
  needs(needsBoth, needsRoot, needsProgram('setpriv')),
  async (t) => {
    const command = ['setpriv', '--reuid=65534', 'sh', '-c', 'echo up $$; exec sleep 999'];
    const { wrapper, child } = await startWrapper(t, command);
    t.matchStrict(readFileSync(`/proc/${child}/status`, 'utf8'), /^Uid:\t65534/m);
    wrapper.signal('SIGKILL');
    t.ok(await until(() => hasEnded(child)));
  },
);

t.test('the supervisor ignores signals that were meant for every process', needsBoth, async (t) => {
  const { wrapper, supervisor } = await startWrapper(t, [program('listen'), '12']);
  for (const signal of [1, 2, 3, 10, 12, 13, 14, 15, 20, 34, 64]) process.kill(supervisor, signal);
  wrapper.signal(12);
  const { code, stdout, stderr } = await wrapper.done;
  t.strictSame({ code, got: signalsIn(stdout), stderr }, { code: 0, got: [12], stderr: '' });
});
