// Reads the keys `env-file` and `env`.
import { resolve } from 'node:path';
import { addEnvFile, type Dollars, isPipe, optionSetBy, UnreadableEnvFile } from '../../documents/env-file.js';
import type { Field } from '../../documents/field.js';
import { HOLE } from '../../documents/template.js';
import type { RunAs } from '../../io/spawn.js';
import { quoted } from '../../log/text.js';
import { adviceOnOption } from './keys.js';
import { itemsOf, type Scope } from './variables.js';

interface EnvOptions {
  directory: string;
  runAs?: RunAs | undefined;
  /** Something runs before the process does, and may write its env files. */
  mayBeWritten: boolean;
}

export function dollarsOf({ expands }: Scope): Dollars {
  return expands ? 'expanded' : 'expandable';
}

/** Adds the `env-file` and then the `env` of the file or of one process to its scope. */
export async function readEnv(owner: Field, scope: Scope, options: EnvOptions): Promise<void> {
  for (const item of itemsOf(owner.get('env-file'))) {
    if (item.isMapping) item.refuse('env-file takes paths alone, and each file must exist: write env-file: PATH');
    const path = scope.optionalText(item);
    if (path !== undefined && !scope.isLeftOut)
      await readEnvFile(item, resolve(options.directory, path), scope, options);
  }

  const env = owner.get('env');
  if (env.isList) env.refuse('env must be NAME: VALUE pairs, not a list');
  for (const { name, key, value } of env.entries()) {
    if (!/^[^=\0]+$/.test(name)) key.refuse(`${quoted(name)} cannot be the name of a variable: write NAME: VALUE`);
    const option = optionSetBy(name);
    if (option) key.refuse(`${name} would set an option of epitaph: ${adviceOnOption(option)}`);
    const text = value.isEmpty ? '' : scope.text(value, true);
    if (!text.includes(HOLE)) scope.added.set(name, text);
    scope.layers.push(scope.expands && !value.isEmpty ? { name, template: value.text() } : { name, value: text });
  }
}

async function readEnvFile(
  item: Field,
  file: string,
  scope: Scope,
  { runAs, mayBeWritten }: EnvOptions,
): Promise<void> {
  const isReadOnce = isPipe(file);
  if (scope.usedPipes.has(file)) item.refuse(`${quoted(file)} can be read only once: name it once, at the top`);
  if (isReadOnce) scope.usedPipes.add(file);
  else scope.layers.push({ file });
  // Its values may use those of the file that is yet to be written.
  if (scope.isPending && !isReadOnce) return;
  try {
    const env = new Map<string, string>();
    const lookup = (name: string): string | undefined => env.get(name) ?? scope.lookup(name);
    await addEnvFile(file, env, { dollars: dollarsOf(scope), lookup, runAs, adviceOnOption, isReadOnce });
    for (const [name, value] of env) {
      scope.added.set(name, value);
      if (isReadOnce) scope.layers.push({ name, value });
    }
  } catch (error) {
    if (!(error instanceof UnreadableEnvFile)) throw error;
    if (error.why !== 'ENOENT') item.refuse(error.message);
    const fix =
      'give an env file that exists, relative to this file, or list it under a process that waits for its writer';
    if (!mayBeWritten || isReadOnce) item.refuse(`cannot read ${quoted(file)} (ENOENT): ${fix}`);
    scope.isPending = true;
  }
}
