// Reads a Procfile, and gives its processes what foreman gives them.
import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { oddSpaceAdvice, type Source } from '../../documents/source.js';
import { attempt, UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { isName } from '../../values/basic.js';
import { followRecipe, type Layer } from '../environment.js';
import { OWN_NAME, type Plan, PROCESS_DEFAULTS, type ProcessPlan } from '../plan.js';
import { checkAskedNames, checkPlan, refuseUsage } from './check-plan.js';
import type { ReadOptions } from './read-plan.js';

const FIRST_PORT = 5000;
const PORT_STEP = 100;
const GRACE_MS = 5000;

export async function readProcfile(source: Source, { directory, env, only }: ReadOptions): Promise<Plan> {
  const commands = commandsIn(source);
  const names = [...commands.keys()];
  checkAskedNames(only, names, source.name);

  const file = resolve(directory, '.env');
  // A Python project may have a directory of that name.
  const files = attempt(() => !statSync(file).isDirectory()) ? [file] : [];
  const fromFile = { layers: files.map((path): Layer => ({ file: path })), dollars: 'literal' } as const;
  const shared = Object.fromEntries((await followRecipe(fromFile, env, undefined)).env);
  const firstPort = (portInOptions() || shared.PORT || env.PORT || `${FIRST_PORT}`).trim();
  if (!/^\d{1,5}$/.test(firstPort))
    throw new UsageError('PORT is not a number: set it to the port of the first process');

  const processes = names.flatMap((name, place): ProcessPlan[] => {
    if (only.length > 0 && !only.includes(name)) return [];
    const own = { PORT: `${Number(firstPort) + place * PORT_STEP}`, PS: `${name}.1` };
    const layers = [...fromFile.layers, ...Object.entries(own).map(([key, value]) => ({ name: key, value }))];
    return [
      {
        ...PROCESS_DEFAULTS,
        name,
        command: ['sh', '-c', commands.get(name) ?? ''],
        env: { ...shared, ...own },
        recipe: files.length > 0 ? { ...fromFile, layers } : undefined,
        cwd: resolve(directory),
        // Watchers such as Tailwind's leave when their input ends.
        stdin: 'open',
        // The shell does not pass a signal on.
        settings: { 'signal-scope': 'group', 'grace-period': GRACE_MS, ...(files.length > 0 && { 'env-file': files }) },
      },
    ];
  });
  return checkPlan({ setup: [], keystones: [], sidecars: [], stopWhen: 'any', processes }, refuseUsage);
}

/** foreman takes its options from the file .foreman in the current directory. */
function portInOptions(): string | undefined {
  const text = attempt(() => readFileSync('.foreman', 'utf8')) ?? '';
  const [, other] = /^(formation|concurrency|env|root):/m.exec(text) ?? [];
  if (other)
    throw new UsageError(
      `.foreman sets ${other}, and up reads only its port: remove that line, or list the processes in a YAML file`,
    );
  return /^port:\s*['"]?(\d+)/m.exec(text)?.[1];
}

/** foreman skips a line that it cannot read, and so runs less than was meant. */
function commandsIn({ name: file, text }: Source): Map<string, string> {
  const commands = new Map<string, string>();
  for (const [place, line] of text.split(/\r?\n/).entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const refuse = (message: string): never => {
      throw new UsageError(`${file}:${place + 1}: ${message}`);
    };
    const [, name = '', command = ''] = /^([\w.-]+)[ \t]*:\s*(\S.*)$/s.exec(line.trim()) ?? [];
    if (!command)
      refuse(
        `this line is not NAME: COMMAND: ${oddSpaceAdvice(line) ?? 'write that on one line, or start a comment with #'}`,
      );
    if (!isName(name) || name === OWN_NAME) refuse(`${quoted(name)} cannot be the name of a process: choose another`);
    if (commands.has(name)) refuse(`${name} is listed twice: give each process a name of its own`);
    const advice = oddSpaceAdvice(command.replace(/'[^']*'|"[^"]*"/g, ''));
    if (advice) refuse(`the command would not be split where it seems to be: ${advice}, or put it in quotes`);
    commands.set(name, command);
  }
  if (commands.size === 0) throw new UsageError(`${file} is empty: list what to run, as NAME: COMMAND`);
  return commands;
}
