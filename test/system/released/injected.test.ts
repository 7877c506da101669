// What version 0.1.0 injected may run on a cluster that has no native sidecars, so nothing in it may move.
import { readFileSync } from 'node:fs';
import t from 'tap';
import { IMAGE, objectsOf, ROLES } from '../../support/manifests.js';
import { createPod, fixture } from '../../support/pod.js';
import { skip, startWebhook } from '../../support/webhook/webhook.js';

const NEWER = 'registry.example/epitaph:2';
const file = fixture('samples/injected-0.1.0.yaml');
const sample = readFileSync(file, 'utf8');
const pod = createPod(t);

t.test('a second pass changes only the image', async (t) => {
  for (const image of [IMAGE, NEWER]) {
    const { code, stdout, stderr } = await pod.run(['inject', file, ...ROLES.with(1, image)]);
    t.strictSame({ code, stdout, stderr }, { code: 0, stdout: sample.replaceAll(IMAGE, image), stderr: '' }, image);
  }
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
