// These tests use file systems that hang, or that refuse a call which almost never fails.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { running, supervisorOf } from '../../support/peers.js';
import {
  actor,
  createPod,
  epitaph,
  needs,
  needsInit,
  needsNamespaces,
  needsProgram,
  needsRoot,
  until,
} from '../../support/pod.js';
import { needsCompiler, program } from '../../support/programs.js';

const needsFuse = { skip: !existsSync('/dev/fuse') && 'it needs FUSE' };

t.test(
  'a graveyard that stalls delays no signal',
  needs(needsInit, needsRoot, needsFuse, needsCompiler, needsNamespaces, needsProgram('nsenter')),
  async (t) => {
    const pod = createPod(t);
    const start = async (name, ...flags) => {
      const wrapper = pod.spawn(['unshare', '--mount', ...epitaph, '--name', name, ...flags, ...actor()]);
      await Promise.all([wrapper.prints('up'), pod.has(name, 'Born')]);
      await pod
        .spawn(['nsenter', '--mount', `--target=${wrapper.pid}`, program('stalled'), pod.graveyard])
        .prints('mounted');
      // The supervisor's next heartbeat goes to the new mount.
      await until(() => readFileSync(`/proc/${supervisorOf(wrapper)}/wchan`, 'utf8').includes('fuse'));
      wrapper.signal('SIGHUP');
      wrapper.signal('SIGTERM');
      return wrapper.prints(/HUP\n[^]*TERM\n|TERM\n[^]*HUP\n/);
    };
    await running(pod, 'main');
    const held = ['--death-deps', 'main', '--on-term', 'hold', '--hold-timeout', '1s'];
    t.strictSame(
      await Promise.all([start('app'), start('hooked', '--pre-stop', 'exec:true'), start('held', ...held)]),
      [true, true, true],
    );
  },
);

t.test('a stdin that may not be looked at, as under SELinux', needs(needsInit, needsProgram('strace')), async (t) => {
  const pod = createPod(t);
  writeFileSync(join(pod.dir, 'input'), 'read\n');
  const refuse = 'exec strace -f -o /dev/null -P "$PWD/input" -e inject=%fstat:error=EACCES "$@" <input';
  const app = ['--name', 'app', 'sh', '-c', 'read line; echo $line'];
  t.matchStrict(await pod.spawn(['sh', '-c', refuse, 'sh', ...epitaph, ...app]).done, { code: 0, stdout: 'read\n' });
});
