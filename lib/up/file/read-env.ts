import { OPTION_NAMES, variableOf } from '../../config/options.js';
import type { Value } from '../../documents/value.js';
import { quoted } from '../../log/text.js';
import { SHARED_OPTIONS } from './keys.js';
import { itemsOf, type Scope } from './scope.js';

/** Adds the `env-file` and then the `env` of the file or of one process to its scope. */
export async function readEnv(owner: Value, scope: Scope, directory: string): Promise<void> {
  for (const item of itemsOf(owner.get('env-file'))) {
    if (item.isMapping) item.refuse('env-file takes paths alone, and each file must exist: write env-file: PATH');
    const path = scope.optionalText(item);
    if (path === undefined || scope.isLeftOut) continue;
    const { readEnvFile } = await import('./env-file.js');
    for (const { name, value, refuse } of await readEnvFile(item, directory, path, scope)) {
      checkName(name, refuse);
      scope.added.set(name, value());
    }
  }

  const env = owner.get('env');
  if (env.isList) env.refuse('env must be NAME: VALUE pairs, not a list');
  for (const { name, key, value } of env.entries()) {
    checkName(name, (message) => key.refuse(message));
    scope.added.set(name, value.isEmpty ? '' : scope.text(value));
  }
}

function checkName(name: string, refuse: (message: string) => never): void {
  if (!/^[^=\0]+$/.test(name)) refuse(`${quoted(name)} cannot be the name of a variable: write NAME: VALUE`);
  if (!/^(EPITAPH|KUBEXIT)_/.test(name)) return;
  const option = OPTION_NAMES.find((one) => name === variableOf(one) || name === variableOf(one, 'KUBEXIT'));
  if (option) refuse(`${name} would set a wrap option: ${SHARED_OPTIONS[option] ?? `write ${option}: beside command`}`);
}
