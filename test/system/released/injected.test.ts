// What version 0.1.0 injected may run on a cluster that has no native sidecars, so nothing in it may move.
import { readFileSync } from 'node:fs';
import t from 'tap';
import { IMAGE, LABELS, objectsOf, ROLES } from '../../support/manifests.js';
import { createPod, fixture } from '../../support/pod.js';
import { skip, startWebhook } from '../../support/webhook/webhook.js';

const NEWER = 'registry.example/epitaph:2';
const file = fixture('samples/injected-0.1.0.yaml');
const sample = readFileSync(file, 'utf8');
const pod = createPod(t);

t.test('a second pass with the same image changes nothing', async (t) => {
  const { code, stdout, stderr } = await pod.run(['inject', file, ...ROLES]);
  t.strictSame({ code, stdout, stderr }, { code: 0, stdout: sample, stderr: '' });
});

t.test('one with a newer image changes only the image and the version label', async (t) => {
  const { code, stdout, stderr } = await pod.run(['inject', file, ...ROLES.with(1, NEWER)]);
  const expected = objectsOf(sample.replaceAll(IMAGE, NEWER));
  for (const workload of expected) {
    const { metadata } = (workload.spec.jobTemplate ?? workload).spec.template;
    metadata.labels = { ...metadata.labels, ...LABELS };
  }
  t.strictSame({ code, objects: objectsOf(stdout), stderr }, { code: 0, objects: expected, stderr: '' });
});

t.test('a newer webhook leaves the workloads and their pods alone', { skip }, async (t) => {
  const { admit } = await startWebhook(t, [`--image=${NEWER}`]);
  for (const workload of objectsOf(sample)) {
    const { metadata, spec } = (workload.spec.jobTemplate ?? workload).spec.template;
    // The API server notes here which volumes the pod's creator sent.
    const volumes = Object.fromEntries(spec.volumes.map(({ name }) => [`k:${JSON.stringify({ name })}`, {}]));
    const managedFields = [{ fieldsV1: { 'f:spec': { 'f:volumes': volumes } } }];
    for (const object of [
      workload,
      { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, managedFields }, spec },
    ]) {
      const { response } = await admit(object);
      t.strictSame(response, { uid: response.uid, allowed: true }, `${object.kind} of ${workload.metadata.name}`);
    }
  }
});
