// After Ctrl-C, bash ends a script only if the command died of INT.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import {
  childrenOf,
  createPod,
  epitaph,
  needs,
  needsInit,
  needsNamespaces,
  needsProgram,
  stateOf,
  until,
} from '../support/pod.js';

t.jobs = 2;
const SLEEPS = `sh -c 'echo waiting; exec sleep 999'`;
const TRAPS = `sh -c 'trap "exit 130" INT; echo waiting; while :; do sleep 0.05; done'`;

for (const [title, line, shown, goesOn] of [
  ['a bare command', SLEEPS, 'waiting', false],
  ['a wrapper', `$E -- ${SLEEPS}`, 'waiting', false],
  ['a named wrapper', `$E --name app -- ${SLEEPS}`, 'waiting', false],
  ['a wrapper that waits', '$E --birth-deps absent -- true', 'waiting', false],
  ['a wrapper between restarts', '$E --restart always --max-restarts unlimited -- false', 'in 800ms', false],
  ['a subcommand', '$E wait absent', 'waiting', false],
  ['up', '$E up up.json', 'waiting', false],
  ['a bare command that deals with it', TRAPS, 'waiting', true],
  ['a wrapped command that deals with it', `$E -- ${TRAPS}`, 'waiting', true],
]) {
  const options = needs(needsNamespaces, needsProgram('script'), needsProgram('bash'));
  t.test(`after Ctrl-C in ${title}, the script ${goesOn ? 'goes on' : 'ends'}`, options, async (t) => {
    const pod = createPod(t);
    writeFileSync(join(pod.dir, 'up.json'), JSON.stringify({ processes: { job: { command: SLEEPS } } }));
    writeFileSync(join(pod.dir, 'lines'), `${line}\necho next line\n`);
    const env = { E: epitaph.join(' '), SHELL: '/bin/sh' };
    const terminal = pod.spawn(['script', '-qefc', 'exec bash lines', '/dev/null'], { env, isolated: true });
    await terminal.prints(shown);
    // Until bash is waiting for the command, Ctrl-C kills it whatever the command does.
    await until(() => stateOf(childrenOf(terminal.pid)[0]) === 'S');
    terminal.process.stdin.write('\x03');
    const { code, stdout } = await terminal.done;
    t.strictSame([code, stdout.includes('next line')], [goesOn ? 0 : 130, goesOn], stdout);
  });
}

t.test(
  'Ctrl-C reaches a daemon that is waited for',
  needs(needsInit, needsNamespaces, needsProgram('script')),
  async (t) => {
    const line = `exec ${epitaph[0]} --leftovers wait --log-level debug -- sh -c 'setsid -f sleep 999'`;
    const terminal = createPod(t).spawn(['script', '-qefc', line, '/dev/null'], {
      env: { SHELL: '/bin/sh' },
      isolated: true,
    });
    await terminal.prints('the child exited with 0');
    terminal.process.stdin.write('\x03');
    t.equal(await terminal.code, 130);
  },
);

for (const [title, script, options, signal] of [
  ['dies of INT as its child did', 'kill -INT $$', {}, 'SIGINT'],
  ['exits 130 as its child did', 'exit 130', {}, null],
  ['exits 130 as PID 1, which cannot die of INT', 'kill -INT $$', { isolated: true }, null],
]) {
  t.test(`a wrapper ${title}`, needs(options.isolated ? needsNamespaces : {}), async (t) => {
    t.hasStrict(await createPod(t).run(['--', 'sh', '-c', script], options), { code: 130, signal });
  });
}
