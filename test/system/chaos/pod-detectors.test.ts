// A chaos run that finds nothing means something only if it can find something. Each pod here is run with epitaph,
// and then with a stand-in that is broken in one way.
import t from 'tap';
import { runPod } from '../../../tools/chaos/pod/platform.js';
import { DETECTORS } from '../../../tools/chaos/pod/verdict.js';
import { epitaph, needs, needsInit, needsNamespaces } from '../../support/pod.js';

const options = needs(needsInit, needsNamespaces);
const PATIENCE_MS = 90_000;
/** For a pod that nothing could ever end. */
const SHORT_PATIENCE_MS = 2000;

function container(name, child, options) {
  const [isWork, runs] = name === 'job' ? [true, '0 0'] : [false, '999 0'];
  return {
    name,
    isWork,
    outlivesWork: !isWork,
    launchAfterMs: 0,
    options: { KEYSTONES: 'job', SIDECARS: 'proxy', BIRTH_TIMEOUT: 'never', HOLD_TIMEOUT: 'never', ...options },
    child: { FIRST: runs, LATER: runs, ON_TERM: '0', DRAIN: '0', WARM_UP: '0', DESCENDANT: 'none', ...child },
  };
}

const pod = (job, faults = [], proxyOptions = {}) => ({
  restartPolicy: 'Never',
  // A proxy that warms up is ready, and lets the job start, only once it has set its trap.
  containers: [container('job', job, { VITAL_DEPS: 'proxy' }), container('proxy', { WARM_UP: '0.001' }, proxyOptions)],
  faults: faults.map((fault) => ({ when: 'job starts', afterMs: 0, ...fault })),
});
const shell = (script) => ['sh', '-c', script, 'stand-in'];

async function findings(plan, wrapper, patience = PATIENCE_MS) {
  const evidence = await runPod(plan, wrapper, patience);
  return Object.entries(DETECTORS).flatMap(([name, detect]) => detect(evidence).map((line) => `${name}: ${line}`));
}

async function finds(t, expected, plan, standIn, patience = PATIENCE_MS) {
  t.strictSame(await findings(plan, epitaph), []);
  const found = await findings(plan, standIn, patience);
  t.ok(
    found.some((line) => line.startsWith(expected)),
    expected,
    { found },
  );
}

t.test('a wrapper that never stops its child', options, (t) =>
  finds(t, 'hangs: proxy 1 was still running', pod({}), ['env'], SHORT_PATIENCE_MS),
);

t.test('a wrapper that always exits 0', options, (t) => {
  const plan = pod({ FIRST: '999 0' }, [{ kind: 'KILL', target: 'proxy' }]);
  const standIn = [...shell('"$@"; exit 0'), ...epitaph];
  return finds(t, 'false successes: job 1 exited 0 with its work unfinished', plan, standIn);
});

t.test('a wrapper that does not wait for a filter', options, (t) => {
  const plan = { ...pod({}), containers: [container('job', { DESCENDANT: 'filter' }, { SIDECARS: '' })] };
  return finds(t, 'false successes: job 1 exited 0 with its filter unfinished', plan, ['env']);
});

t.test('a wrapper that leaves orphans to the end of the namespace', options, (t) => {
  const plan = {
    ...pod({}),
    containers: [container('job', { DESCENDANT: 'orphan' }, { SIDECARS: '' })],
  };
  const standIn = shell('"$@"; eval "${EPITAPH_POST_STOP#exec:}"; exit 0');
  return finds(t, 'leftover processes: job 1 leaves', plan, standIn);
});

t.test('a wrapper that leaves its child to the end of the namespace', options, (t) => {
  const standIn = shell('"$@" & until grep -q "$WHO starts" journal; do sleep 0.01; done');
  return finds(t, 'leftover processes: proxy 1 left its child to die with the namespace', pod({}), standIn);
});

t.test('a wrapper that passes TERM on while the work drains', options, (t) => {
  const plan = pod({ FIRST: '999 0', DRAIN: '3' }, [{ kind: 'delete', target: 'job' }]);
  const standIn = ['env', 'EPITAPH_ON_TERM=forward', ...epitaph];
  return finds(t, 'helpers stopped too soon: proxy 1 was stopped while job 1 ran', plan, standIn);
});

t.test('a wrapper that stops its child when the supervisor dies', options, async (t) => {
  const planOf = (FIRST) => ({
    ...pod({}, [{ kind: 'supervisor', target: 'job' }]),
    containers: [container('job', { FIRST }, { SIDECARS: '' })],
  });
  // Faults are inflicted only on a wrapper that has a file in the graveyard.
  const script = `mkdir graveyard; : >graveyard/job
    (exec -a supervisor sleep 999) & supervisor=$!
    "$@" & wait $supervisor; kill $!; wait; exit 125`;
  t.strictSame(await findings(planOf('1 0'), epitaph), []);
  const found = await findings(planOf('999 0'), ['bash', '-c', script, 'stand-in']);
  t.ok(found.includes('children harmed by the loss of a supervisor: job 1 was stopped'), 'it is found', { found });
});

t.test('work that is killed before its first tombstone is bounded by --appear-timeout alone', options, async (t) => {
  const killsTheJob = [...shell('[ "$NAME" = job ] && exit 137; exec "$@"'), ...epitaph];
  t.strictSame(await findings(pod({}), killsTheJob, SHORT_PATIENCE_MS), ['hangs: proxy 1 was still running']);
  t.strictSame(await findings(pod({}, [], { APPEAR_TIMEOUT: '200ms' }), killsTheJob), []);
});
