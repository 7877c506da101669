import { didYouMean, quoted } from '../log/text.js';
import { containerProbe } from '../probes/probe.js';
import { BadValue, type Environment, inKubernetes, splitLines, splitList } from '../values/basic.js';
import { hideSecrets } from '../values/targets.js';
import { UsageError } from '../log/errors.js';
import type { Flags } from './arguments.js';
import { type Option, OPTION_NAMES, type OptionName, OPTIONS, type Settings, variableOf } from './options.js';

/** A mistake in the options. `message` is one line that names the flag or variable, the value and the fix. */
export interface Problem {
  option: OptionName;
  message: string;
}

/** How messages write an option: as a flag, unless the user wrote it as a key of a file. */
type Spelling = (option: OptionName) => string;
export const asFlag: Spelling = (option) => `--${option}`;

/** The value of every option, and where it came from. */
export interface Reading {
  settings: Settings;
  /** The flag or variable that set each option. An option at its default has none. */
  sources: Partial<Record<OptionName, string>>;
  /** An option with a problem keeps its good items, or its default. */
  problems: Problem[];
  spell: Spelling;
}

export function readSettings(
  flags: Flags,
  env: Environment,
  options: readonly OptionName[] = OPTION_NAMES,
  spell = asFlag,
): Reading {
  const values: Partial<Record<OptionName, unknown>> = {};
  const sources: Reading['sources'] = {};
  const problems: Problem[] = [];
  for (const name of OPTION_NAMES) {
    const option: Option = OPTIONS[name];
    const given = options.includes(name) ? findItems(name, flags, env, spell) : undefined;
    const items = (given?.items ?? []).flatMap((text) => {
      try {
        return [option.parse(text, env)];
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        problems.push({ option: name, message: badValue(given?.source ?? name, text, error.message) });
        return [];
      }
    });
    if (given) sources[name] = given.source;
    if (option.shape !== 'single') values[name] = items;
    else values[name] = items[0] ?? (option.default === undefined ? undefined : option.parse(option.default, env));
  }
  return { settings: withKubexitMeaning(values as Settings, sources, env), sources, problems, spell };
}

/** Adds typed settings to a reading, as if the user had written them. */
export function withSettings(reading: Reading, added: Partial<Settings>): Reading {
  const sources = Object.keys(added).map((option) => [option, reading.spell(option as OptionName)] as const);
  return {
    ...reading,
    settings: { ...reading.settings, ...added },
    sources: { ...reading.sources, ...Object.fromEntries(sources) },
  };
}

/** The settings of a reading without the defaults. */
export function givenSettings({ settings, sources }: Reading): Partial<Settings> {
  return Object.fromEntries(Object.keys(sources).map((option) => [option, settings[option as OptionName]]));
}

/** The problem for a value that is well formed, but does not go with the other options. */
export function conflict({ sources, spell }: Reading, option: OptionName, value: string, expected: string): Problem {
  return { option, message: badValue(sources[option] ?? spell(option), value, expected) };
}

/** Parses one value that is not a wrapper's option, and words a mistake as every other bad value is worded. */
export function readValue<Value>(
  source: string,
  text: string,
  parse: (text: string) => Value,
  refuse?: (message: string) => never,
): Value {
  try {
    return parse(text.trim());
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    const message = badValue(source, text, error.message);
    if (refuse) refuse(message);
    throw new UsageError(message);
  }
}

function badValue(source: string, value: string, expected: string): string {
  return `${source}: bad value ${quoted(hideSecrets(value))}: expected ${expected}`;
}

/** One warning for each `EPITAPH_*` variable that nothing reads. */
export function unknownVariables(env: Environment): { variable: string; message: string }[] {
  const known = OPTION_NAMES.map((option) => variableOf(option));
  // Kubernetes sets *_PORT and *_SERVICE_* for a Service named epitaph, and a wrapper gives its hooks EPITAPH_EVENT_*.
  const expected = /_PORT|_SERVICE_|^EPITAPH_EVENT_/;
  return Object.keys(env)
    .filter((name) => name.startsWith('EPITAPH_') && env[name] && !known.includes(name) && !expected.test(name))
    .map((name) => ({
      variable: name,
      message: `${name} is not an option and has no effect${didYouMean(name, known)}`,
    }));
}

function findItems(
  name: OptionName,
  flags: Flags,
  env: Environment,
  spell: Spelling,
): { source: string; items: string[] } | undefined {
  const { shape, kubexit, split = splitList }: Option = OPTIONS[name];
  const flagged = flags[name]?.map((text) => text.trim());
  if (flagged) {
    const items = { single: flagged.slice(-1), list: flagged.flatMap(split), lines: flagged.filter(Boolean) };
    return { source: spell(name), items: items[shape] };
  }
  for (const source of kubexit ? [variableOf(name), variableOf(name, 'KUBEXIT')] : [variableOf(name)]) {
    const text = env[source]?.trim();
    if (text) return { source, items: { single: [text], list: split(text), lines: splitLines(text) }[shape] };
  }
  return undefined;
}

/** What came from a `KUBEXIT_*` variable means what it means to kubexit. */
function withKubexitMeaning(settings: Settings, sources: Reading['sources'], env: Environment): Settings {
  const result = { ...settings };
  if (sources['birth-deps'] === 'KUBEXIT_BIRTH_DEPS' && inKubernetes(env)) {
    // The wrapper's own name stays a peer, so that it is refused as one.
    result['birth-deps'] = settings['birth-deps'].map((dependency) =>
      dependency.kind === 'peer' && dependency.name !== settings.name
        ? containerProbe(dependency.name, dependency.condition)
        : dependency,
    );
  }
  const ignoresCode = /^(true|t|1)$/i.test(env.KUBEXIT_IGNORE_CODE_ON_DEATH_DEPS?.trim() ?? '');
  if (sources['death-deps'] === 'KUBEXIT_DEATH_DEPS' && !sources.forgive && !ignoresCode) result.forgive = 'never';
  return result;
}
