import { closest } from 'fastest-levenshtein';
import { quoted } from '../log/text.js';
import type { Flags } from './arguments.js';
import type { Environment } from './environment.js';
import { type Option, OPTION_NAMES, type OptionName, OPTIONS, type Settings, variableOf } from './options.js';
import { BadValue, splitLines, splitList } from './values.js';

export interface Reading {
  settings: Settings;
  /** The flag or variable that set each option. An option at its default has none. */
  sources: Partial<Record<OptionName, string>>;
  /** An option with a problem keeps its good items, or its default. */
  problems: string[];
}

export function readSettings(flags: Flags, env: Environment, options: readonly OptionName[] = OPTION_NAMES): Reading {
  const values: Partial<Record<OptionName, unknown>> = {};
  const sources: Reading['sources'] = {};
  const problems: string[] = [];
  for (const name of OPTION_NAMES) {
    const option: Option = OPTIONS[name];
    const given = options.includes(name) ? findItems(name, flags, env) : undefined;
    const items = (given?.items ?? []).flatMap((text) => {
      try {
        return [option.parse(text, env)];
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        problems.push(badValue(given?.source ?? name, text, error.message));
        return [];
      }
    });
    if (given) sources[name] = given.source;
    if (option.shape !== 'single') values[name] = items;
    else values[name] = items[0] ?? (option.default === undefined ? undefined : option.parse(option.default, env));
  }
  return { settings: values as Settings, sources, problems };
}

export function badValue(source: string, value: string, expected: string): string {
  return `${source}: bad value ${quoted(value)}: expected ${expected}`;
}

/** One warning for each `EPITAPH_*` variable that nothing reads. */
export function unknownVariables(env: Environment): string[] {
  const known = OPTION_NAMES.map((option) => variableOf(option));
  // Kubernetes makes the first two kinds for a Service named epitaph. Hooks are given the third.
  const expected = /_PORT|_SERVICE_|^EPITAPH_EVENT_/;
  return Object.keys(env)
    .filter((name) => name.startsWith('EPITAPH_') && env[name] && !known.includes(name) && !expected.test(name))
    .map((name) => `${name} is not an option and has no effect: did you mean ${closest(name, known)}?`);
}

function findItems(name: OptionName, flags: Flags, env: Environment): { source: string; items: string[] } | undefined {
  const { shape, kubexit }: Option = OPTIONS[name];
  const flagged = flags[name]?.map((text) => text.trim());
  if (flagged) {
    const items = { single: flagged.slice(-1), list: flagged.flatMap(splitList), lines: flagged.filter(Boolean) };
    return { source: `--${name}`, items: items[shape] };
  }
  for (const source of kubexit ? [variableOf(name), variableOf(name, 'KUBEXIT')] : [variableOf(name)]) {
    const text = env[source]?.trim();
    if (text) return { source, items: { single: [text], list: splitList(text), lines: splitLines(text) }[shape] };
  }
  return undefined;
}
