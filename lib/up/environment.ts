// Works out the variables and the command of a process that has env files, as those files are now.
import { addEnvFile, type Dollars } from '../documents/env-file.js';
import { readTemplate, type Template } from '../documents/template.js';
import type { RunAs } from '../io/spawn.js';
import { UsageError } from '../log/errors.js';
import { type Environment, variableIn } from '../values/basic.js';
import { splitWords } from '../values/words.js';
import { adviceOnOption } from './file/keys.js';

/** One source of variables. A later one wins, and may use those before it. */
export type Layer = { file: string } | { name: string; value: string } | { name: string; template: string };

export interface Recipe {
  layers: Layer[];
  dollars: Dollars;
  /** The command as it is written, if it may hold variables. */
  command?: string | string[] | undefined;
  /** The words that follow that command as they are. */
  extraWords?: string[];
}

export async function followRecipe(
  { layers, dollars, command, extraWords = [] }: Recipe,
  outer: Environment,
  runAs: RunAs | undefined,
): Promise<{ env: Map<string, string>; command: string[] | undefined }> {
  const env = new Map<string, string>();
  const lookup = (name: string): string | undefined => env.get(name) ?? variableIn(outer, name);
  const templateOf = (label: string, text: string): Template =>
    readTemplate(text, {
      lookup,
      refuse(message): never {
        throw new UsageError(`${label}: ${message}`);
      },
    });
  const expand = (label: string, written: string): string => {
    const { text, fill } = templateOf(label, written);
    return fill(text);
  };
  for (const layer of layers) {
    if ('file' in layer) await addEnvFile(layer.file, env, { dollars, lookup, runAs, adviceOnOption });
    else env.set(layer.name, 'value' in layer ? layer.value : expand(`env.${layer.name}`, layer.template));
  }
  if (typeof command !== 'string')
    return { env, command: command && [...command.map((word) => expand('command', word)), ...extraWords] };
  const { text, fill } = templateOf('command', command);
  return { env, command: [...splitWords(text).map(fill), ...extraWords] };
}
