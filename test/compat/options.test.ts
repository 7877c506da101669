import t from 'tap';
import { needs } from '../fixtures/pod.js';
import { OPTION_CASES } from './fixtures/option-cases.js';
import {
  createMixedPod,
  current,
  flagsIn,
  released,
  releasedFile,
  releasedHelp,
  variableOf,
  WAITS,
} from './fixtures/versions.js';

const options = [...flagsIn(releasedHelp()).keys()];
/** Those that are marked `kubexit: true` in the released table of options. */
const kubexitOptions = releasedFile('lib/config/options.ts')
  .split(/^ {2}(?='?[a-z-]+'?: \{)/m)
  .filter((entry) => entry.includes('kubexit: true'))
  .map((entry) => /[a-z-]+/.exec(entry)[0]);

t.jobs = 3;

t.test('every released option has a case', async (t) => {
  t.strictSame([...OPTION_CASES.keys()].sort(), options.toSorted());
  t.ok(kubexitOptions.includes('name') && kubexitOptions.every((option) => options.includes(option)));
});

for (const [option, { check, needs: needed = {} }] of OPTION_CASES) {
  const ways = [
    [released, `--${option}`],
    [current, `--${option}`],
    [current, variableOf(option)],
    ...(kubexitOptions.includes(option) ? [[current, variableOf(option, 'KUBEXIT')]] : []),
  ];
  for (const [version, source] of ways) {
    t.test(`${source} (${version.label})`, needs(needed), async (t) => {
      const pod = createMixedPod(t);
      const setting = (value) =>
        source.startsWith('--')
          ? { flags: [source, value], env: {} }
          : // The pod sets EPITAPH_GRAVEYARD, which would outrank KUBEXIT_GRAVEYARD.
            { flags: [], env: { [variableOf(option)]: '', [source]: value } };
      const start = (value, others = [], command = WAITS) => {
        const { flags, env } = setting(value);
        return pod.start(version, [...flags, ...others, '--', ...command], { env });
      };
      await check({ t, pod, version, setting, start, isKubexit: source.startsWith('KUBEXIT_') });
    });
  }
}
