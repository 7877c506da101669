import t from 'tap';
import { Namespace, readExample } from '../../support/e2e/cluster.js';
import { needsCluster } from '../../support/e2e/prepare.js';

t.setTimeout(0);
t.jobs = 3;
const { skip } = await needsCluster('epitaph', 'busybox', 'nginx', 'redis');

/** Runs job.yaml, after `change` has had its pod spec and its keystone. */
async function runReport(t, change = () => {}) {
  const objects = readExample('kubernetes/job.yaml');
  const { spec } = objects.find(({ kind }) => kind === 'Job').spec.template;
  change(spec.containers[0], spec);
  const namespace = await Namespace.create(t);
  await namespace.apply(objects);
  return namespace.job('report');
}

const stateOf = (pod, name) => pod.status.containerStatuses.find((status) => status.name === name);

t.test('a Job with nginx and a log shipper completes, restricted and with no token', { skip }, async (t) => {
  const { outcome, codes, logs } = await runReport(t);
  t.equal(outcome, 'Complete');
  t.strictSame(codes, { job: 0, proxy: 0, logs: 0 });
  t.matchStrict(logs.job, 'nginx served /page/3');
  t.equal(logs.logs.match(/GET \/page\/\d/g)?.length, 3, 'the last lines were shipped');
});

t.test('a keystone that fails fails the Job, and the sidecars leave', { skip }, async (t) => {
  const { outcome, codes } = await runReport(t, (job) => (job.args = ['sh', '-c', 'exit 3']));
  t.equal(outcome, 'Failed');
  t.strictSame(codes, { job: 3, proxy: 0, logs: 0 });
});

const outgrow = (memory) => (job) => {
  job.resources = { limits: { memory } };
  job.args = ['dd', 'if=/dev/zero', 'of=/dev/null', 'bs=512M', 'count=1'];
};

t.test('so does one that is killed for memory', { skip }, async (t) => {
  const { outcome, codes } = await runReport(t, outgrow('192Mi'));
  t.equal(outcome, 'Failed');
  t.strictSame(codes, { job: 137, proxy: 0, logs: 0 });
});

t.test('even under a limit so low that the kernel may pick the supervisor to kill', { skip }, async (t) => {
  const { outcome, codes } = await runReport(t, outgrow('48Mi'));
  t.equal(outcome, 'Failed');
  t.matchStrict(codes, { job: /^(125|137)$/, proxy: 0, logs: 0 });
});

// Under cgroup v2 a kill for memory takes the whole container, and under v1 only its largest process.
t.test('and one whose wrapper is killed with it', { skip }, async (t) => {
  const { outcome, codes, logs } = await runReport(t, (job, spec) => {
    // As PID 1 of its own namespace, the wrapper could not be killed from inside.
    spec.shareProcessNamespace = true;
    job.args = ['sh', '-c', 'kill -KILL $PPID; sleep 3600'];
  });
  t.equal(outcome, 'Failed');
  t.strictSame(codes, { job: 137, proxy: 0, logs: 0 });
  t.matchStrict(logs.proxy, 'lost');
});

t.test('a missing command is explained in the pod status', { skip }, async (t) => {
  const { codes, pod } = await runReport(t, (job) => (job.args = ['no-such-command']));
  t.strictSame(codes, { job: 127, proxy: 0, logs: 0 });
  t.matchStrict(stateOf(pod, 'job').state.terminated.message, 'no-such-command');
});

t.test('under OnFailure the retry still has its sidecar', { skip }, async (t) => {
  const namespace = await Namespace.create(t);
  await namespace.apply(readExample('kubernetes/job-retry.yaml'));
  const { outcome, codes, logs, pod } = await namespace.job('retry');
  t.equal(outcome, 'Complete');
  t.strictSame(codes, { job: 0, cache: 0 });
  t.matchStrict(logs.job, 'attempt 2');
  t.strictSame([stateOf(pod, 'job').restartCount, stateOf(pod, 'cache').restartCount], [1, 0]);
});
