import t from 'tap';
import { codesOfJointStarts } from '../../support/joint-starts.js';
import { createPod, form } from '../../support/pod.js';

t.test('main and side start together, again and again', async (t) => {
  t.strictSame(await codesOfJointStarts(createPod(t), form === 'npm' ? 40 : 200), [0]);
});
