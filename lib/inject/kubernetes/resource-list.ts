// The protocol of kustomize's functions: the objects and the settings come in one ResourceList, and go back in it.
import { keyword, splitList } from '../../config/values.js';
import type { Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import type { InjectOptions } from '../options.js';
import { isSettingName, parseItems, parseWords, SETTING_NAMES, SETTINGS } from '../settings.js';
import { type Field, readField } from './field.js';

const COMMAND = 'command.';
const KEYS = [...SETTING_NAMES, 'resolve-images', 'no-pin', 'registry-mirror', `${COMMAND}CONTAINER`];

export interface Result {
  message: string;
  /** What it is about. */
  object: Field | undefined;
}

/** `functionConfig` is a ConfigMap, or any kind with a `spec`. Its keys are the flags, and win over them. */
export function readFunctionConfig(list: Field, flags: InjectOptions): InjectOptions {
  const config = list.get('functionConfig');
  const commands = new Map(flags.settings.commands);
  const options = { ...flags, settings: { ...flags.settings, commands } };
  const holder = config.get(config.get('spec').isEmpty ? 'data' : 'spec');
  for (const key of holder.keys()) {
    const value = holder.get(key);
    if (key.startsWith(COMMAND)) {
      commands.set(
        key.slice(COMMAND.length),
        value.isList ? value.texts() : readField(value, value.text(), parseWords),
      );
      continue;
    }
    const text = value.isList ? value.texts().join(',') : (value.optionalText() ?? '');
    const isTrue = (): boolean => readField(value, text, keyword('true', 'false')) === 'true';
    if (isSettingName(key)) options.settings[key] = readField(value, text, () => parseItems(SETTINGS[key], text));
    else if (key === 'resolve-images') options.resolveImages = isTrue();
    else if (key === 'no-pin') options.pin = !isTrue();
    else if (key === 'registry-mirror') options.mirrors = splitList(text);
    else value.refuse(`unknown setting ${quoted(key)} in functionConfig${suggestOneOf(key, KEYS)}`);
  }
  return options;
}

export function addResults(list: Field, results: readonly Result[]): Edit[] {
  const items = results.map(({ message, object }): Mapping => ({
    message,
    severity: 'warning',
    ...(object && { resourceRef: referenceTo(object) }),
  }));
  return items.length > 0 ? [{ op: 'insert', path: list.get('results').path, at: 'end', items }] : [];
}

function referenceTo(object: Field): Mapping {
  const fields = [
    object.get('apiVersion'),
    object.get('kind'),
    object.get('metadata', 'name'),
    object.get('metadata', 'namespace'),
  ];
  return Object.fromEntries(fields.filter(({ isEmpty }) => !isEmpty).map((field) => [field.step, field.text()]));
}
