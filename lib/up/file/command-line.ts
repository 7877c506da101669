// The group that `up --sidecar COMMAND -- COMMAND` describes with no file, and the words after `--` for one that has a file.
import { basename } from 'node:path';
import type { Flags } from '../../config/arguments.js';
import { peerDependency } from '../../config/dependencies.js';
import { asFlag, readValue } from '../../config/settings.js';
import { UsageError } from '../../log/errors.js';
import { type Environment, isName } from '../../values/basic.js';
import { splitWords } from '../../values/words.js';
import { OWN_NAME, type Plan, PROCESS_DEFAULTS, type ProcessPlan } from '../plan.js';
import { workersOf } from '../state.js';
import { checkPlan, refuseUsage } from './check-plan.js';
import { readProcessSettings } from './settings.js';
import { refuseShellSyntax } from './shell-syntax.js';

export interface CommandLine {
  sidecars: { text: string; flags: Flags }[];
  command: string[];
  flags: Flags;
}

/** These words run something else, which makes the better name: `npm run dev` is dev. A URL or a value may be a secret. */
const RUNNERS = /^(npm|npx|pnpm|yarn|bunx?|deno|node|python[\d.]*|ruby|bundle|uv|poetry|env|(ba)?sh|run|exec|task)$/;

export function planCommandLine({ sidecars, command, flags }: CommandLine, env: Environment): Plan {
  const names = new Set([OWN_NAME]);
  const processOf = (words: string[], given: Flags): ProcessPlan => {
    const word = words
      .filter((one) => !/^-|=|:\/|^\d+$/.test(one))
      .map((one) => basename(one))
      .find((one) => !RUNNERS.test(one));
    const stem =
      [word, basename(words[0] ?? '')]
        .map((one) => one?.slice(0, 20).replaceAll(':', '-'))
        .find((one) => one && isName(one)) ?? 'process';
    let name = stem;
    for (let copy = 2; names.has(name); copy++) name = `${stem}-${copy}`;
    names.add(name);
    const settings = readProcessSettings(given, env, {
      spell: asFlag,
      refuse: (_, message) => refuseUsage(name, '', message),
    });
    return { ...PROCESS_DEFAULTS, name, command: words, settings };
  };
  // A dev server such as Vite leaves when its input ends.
  const helpers = sidecars.map(({ text, flags: own }) => ({
    ...processOf(wordsOf(text), own),
    stdin: 'open' as const,
  }));
  const work = { ...processOf(command, flags), stdin: 'inherit' as const };
  work.settings['vital-deps'] = helpers.map(({ name }) => peerDependency(name, 'exited'));
  const timeout = work.settings['birth-timeout'];
  if (timeout !== undefined) for (const { settings } of helpers) settings['birth-timeout'] = timeout;
  const roles = { setup: [], keystones: [work.name], sidecars: helpers.map(({ name }) => name) };
  return checkPlan({ ...roles, stopWhen: 'all', processes: [...helpers, work] }, refuseUsage, asFlag);
}

function wordsOf(text: string): string[] {
  const words = readValue('--sidecar', text, splitWords);
  const refuse = (message: string): never => refuseUsage('', '', `--sidecar: ${message}`);
  if (!words[0]) refuse("it needs a command, as in --sidecar 'npm run dev'");
  const inShell = `--sidecar "sh -c '...'"`;
  refuseShellSyntax(text, {
    refuse,
    inShell,
    forVariable: `write ${inShell}`,
    forAssignment: () => 'put env before it',
  });
  return words;
}

/** Gives the words to the one process whose result counts, as `npm run SCRIPT -- WORDS` does. */
export function withExtraWords(plan: Plan, words: string[], isShellScript: boolean): Plan {
  const [name, ...others] = workersOf(plan);
  if (name === undefined || others.length > 0) {
    const cause = name === undefined ? 'none is run' : `${[name, ...others].join(', ')} are run`;
    throw new UsageError(`the words after -- go to one keystone, and ${cause}: name one, as in up FILE NAME -- ...`);
  }
  const script = plan.processes.find((process) => process.name === name)?.command.at(-1) ?? '';
  if (isShellScript && /(^|\s)#|[;&|]\s*$/.test(script.replace(/\\.|'[^']*'|"[^"]*"/g, 'x')))
    throw new UsageError(
      `the words after -- cannot be added to the line of ${name}: remove the comment, ; or & at its end`,
    );
  const extend = ({ command, recipe, ...process }: ProcessPlan): ProcessPlan => ({
    ...process,
    command: isShellScript ? [...command.with(-1, `${command.at(-1)} "$@"`), 'sh', ...words] : [...command, ...words],
    recipe: recipe && { ...recipe, extraWords: words },
  });
  return { ...plan, processes: plan.processes.map((process) => (process.name === name ? extend(process) : process)) };
}
