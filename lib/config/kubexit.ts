import { containerProbe } from './dependencies.js';
import { type Environment, inKubernetes } from './environment.js';
import type { Settings } from './options.js';
import type { Reading } from './settings.js';

/** What came from a `KUBEXIT_*` variable means what it means to kubexit. */
export function withKubexitMeaning({ settings, sources }: Reading, env: Environment): Settings {
  const result = { ...settings };
  if (sources['birth-deps'] === 'KUBEXIT_BIRTH_DEPS' && inKubernetes(env)) {
    result['birth-deps'] = settings['birth-deps'].map((dependency) =>
      dependency.kind === 'peer' ? containerProbe(dependency.name, dependency.condition) : dependency,
    );
  }
  const ignoresCode = /^(true|t|1)$/i.test(env.KUBEXIT_IGNORE_CODE_ON_DEATH_DEPS?.trim() ?? '');
  if (sources['death-deps'] === 'KUBEXIT_DEATH_DEPS' && !sources.forgive && !ignoresCode) result.forgive = 'never';
  return result;
}
