// Each verdict on a group has to be able to fail. The groups here are clean with epitaph, and not with a stand-in that
// is broken in one way.
import t from 'tap';
import { canLimitMemory } from '../../../tools/chaos/group/memory-limit.js';
import { runGroup } from '../../../tools/chaos/group/platform.js';
import { DETECTORS } from '../../../tools/chaos/group/verdict.js';
import { epitaph, needs, needsInit, needsNamespaces } from '../../support/pod.js';

t.jobs = 2;
const test = (title, body, ...more) => t.test(title, needs(needsInit, needsNamespaces, ...more), body);
const PATIENCE_MS = 90_000;
/** For a group that nothing could ever end. */
const SHORT_PATIENCE_MS = 1000;

const piece = (fd, more) => ({ fd, lines: 5, width: 10, ...more });
const member = (name, role, steps, more) => ({ name, role, steps, onTerm: 0, options: {}, ...more });
const group = (members, more) => ({ members, reader: { isMerged: false }, isUnderShell: true, faults: [], ...more });

const hook = { key: 'post-stop', name: 'job-hook', steps: [piece(1), 'exit:0'], onTerm: 143 };
const WRITES = group([member('job', 'keystone', [piece(1), piece(2, { isUnfinished: true }), 'exit:0'], { hook })]);
const JOB_FAILS = group([member('job', 'keystone', ['exit:3'])]);
const EXTRA_FAILS = group([
  member('job', 'keystone', ['outlive:extra', 'exit:0']),
  member('extra', 'none', ['exit:3']),
]);
const SERVES = group([member('job', 'keystone', ['await:logs.pid', 'exit:0']), member('logs', 'sidecar', ['serve'])]);
const IS_LEFT = group([member('job', 'keystone', [piece(1, { isEndless: true })])], {
  reader: { isMerged: false, pause: { afterBytes: 0, ms: 'for ever' } },
});
const LOSES_SUPERVISOR = group([member('job', 'keystone', ['await:calm', 'exit:0'])], {
  faults: [{ kind: 'supervisor', when: 'job starts', afterMs: 0, barrage: 1 }],
});

const around = (script) => ['sh', '-c', `export LC_ALL=C; ${script}`, 'stand-in', ...epitaph];

async function findings(plan, command, patience = PATIENCE_MS) {
  const evidence = await runGroup(plan, command, patience);
  return Object.entries(DETECTORS).flatMap(([name, detect]) => detect(evidence).map((line) => `${name}: ${line}`));
}

const CLEAN = { WRITES, JOB_FAILS, EXTRA_FAILS, SERVES, IS_LEFT, LOSES_SUPERVISOR };
for (const [name, plan] of Object.entries(CLEAN))
  test(`${name} is clean with epitaph`, async (t) => t.strictSame(await findings(plan, epitaph), []));

const DAMAGE = 'streams with bytes lost, repeated or out of order';
for (const [fault, plan, script, expected, patience] of [
  ['never ends', WRITES, '"$@"; sleep 999', 'hangs: up was still running', SHORT_PATIENCE_MS],
  ['ignores that its reader has left', IS_LEFT, '"$@" >/dev/null', 'groups that outlived', SHORT_PATIENCE_MS],
  ["hides a keystone's failure", JOB_FAILS, '"$@"; exit 0', 'false successes: up exited 0 with the work of job'],
  ['hides that of a process with no role', EXTRA_FAILS, '"$@"; exit 0', 'false successes: up exited 0 although extra'],
  [
    'fails when its supervisor dies',
    LOSES_SUPERVISOR,
    `exec bash -c '(exec -a supervisor sleep 999) & "$@"; exit 125' stand-in "$@"`,
    'needless failures: up exited 125',
  ],
  ['drops the last line', WRITES, '"$@" | sed \\$d', `${DAMAGE}: the stdout of job ends early`],
  ['drops a line in the middle', WRITES, '"$@" | sed 2d', `${DAMAGE}: the stdout of job goes wrong`],
  ['repeats a line', WRITES, '"$@" | sed 2p', `${DAMAGE}: the stdout of job goes wrong`],
  ['swaps two lines', WRITES, '"$@" | sed "2{h;d};3G"', `${DAMAGE}: the stdout of job goes wrong`],
  ['shows stderr as stdout', WRITES, '"$@" 2>&1', `${DAMAGE}: the stderr of job ends early`],
  ["drops a hook's output", WRITES, '{ "$@" 2>&1 >&3 | tr -d \\\\220-\\\\227 >&2; } 3>&1', `${DAMAGE}: job-hook ends`],
  ['leaves out a prefix', WRITES, '"$@" | sed "2s/^job | //"', 'outputs with broken lines: 1 lines'],
  ['cuts a line in two', WRITES, '"$@" | sed "2s/.$/\\njob | &/"', 'outputs with broken lines: 1 lines'],
  ['runs its job twice', JOB_FAILS, '"$@" || "$@"', 'processes started twice: job'],
  ['leaves a process running', JOB_FAILS, 'sleep 999 & "$@"', 'processes left or cut off: up leaves'],
  [
    'leaves before its sidecar',
    group([member('job', 'keystone', ['serve']), member('logs', 'sidecar', ['serve'])], { isUnderShell: false }),
    '"$@" & until [ -e job.pid -a -e logs.pid ]; do sleep 0.01; done',
    'processes left or cut off: logs never got to its end',
  ],
])
  test(`an up that ${fault}`, async (t) => {
    const found = await findings(plan, around(script), patience);
    t.ok(
      found.some((line) => line.startsWith(expected)),
      expected,
      { found },
    );
  });

test(
  'the memory limit is real',
  async (t) => {
    const fills = ['sh', '-c', 'exec dd if=/dev/zero of=/dev/null bs=64M count=1'];
    const { code, memoryKills } = await runGroup({ ...WRITES, memoryMiB: 16 }, fills, PATIENCE_MS);
    t.strictSame({ code, memoryKills }, { code: 137, memoryKills: 1 });
  },
  { skip: !canLimitMemory && 'it needs root and cgroup v1' },
);
