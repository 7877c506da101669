import type { Flags } from '../../config/arguments.js';
import type { OptionName, Settings } from '../../config/options.js';
import { givenSettings, readSettings, withSettings } from '../../config/settings.js';
import { withVariableProbes } from '../../config/variable-probes.js';
import { quoted } from '../../log/text.js';
import type { OutputProbe } from '../../probes/probe.js';
import type { Environment } from '../../values/basic.js';
import { isOneLine, splitScheme } from '../../values/targets.js';

/** lib/up/output/printed.ts finds no longer text across two reads. */
const LONGEST_TEXT = 1000;

interface SettingsOptions {
  spell: (option: OptionName) => string;
  refuse: (option: OptionName, message: string) => never;
  envFiles?: string[];
  /** The process will not run, so its variables need not be set. */
  isLeftOut?: boolean;
}

/** Reads only the options that are given, so the EPITAPH_* variables of `up` do not reach its processes. */
export function readProcessSettings(texts: Flags, env: Environment, options: SettingsOptions): Partial<Settings> {
  const { spell, refuse, envFiles = [], isLeftOut } = options;
  // Only `up` sees a process's output, so a wrapper's own parser refuses log:.
  const isLog = (text: string): boolean => splitScheme(text.trim())[0] === 'log';
  const logs = (texts.ready ?? []).filter(isLog).map((item): OutputProbe => {
    const text = splitScheme(item.trim())[1].trim();
    if (text === '' || text.length > LONGEST_TEXT || !isOneLine(text))
      refuse(
        'ready',
        `${spell('ready')}: bad value ${quoted(item)}: expected log:TEXT, with a part of one line and no colour codes`,
      );
    return { kind: 'log', label: `log:${text}`, text };
  });
  const others = { ...texts, ...(texts.ready && { ready: texts.ready.filter((text) => !isLog(text)) }) };
  let reading = readSettings(others, env, Object.keys(texts) as OptionName[], spell);
  if (logs.length > 0) reading = withSettings(reading, { ready: [...reading.settings.ready, ...logs] });
  if (envFiles.length > 0) reading = withSettings(reading, { 'env-file': envFiles });
  if (!isLeftOut) reading = withVariableProbes(reading, env);
  for (const { option, message } of reading.problems) refuse(option, message);
  return givenSettings(reading);
}
