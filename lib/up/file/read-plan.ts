import type { Entry, Field } from '../../documents/field.js';
import type { Source } from '../../documents/source.js';
import { parseYaml } from '../../documents/yaml.js';
import type { RunAs, User } from '../../io/spawn.js';
import { UsageError } from '../../log/errors.js';
import { quoted, suggestOneOf } from '../../log/text.js';
import { type Environment, splitList } from '../../values/basic.js';
import { type Plan, PROCESS_DEFAULTS, type ProcessPlan } from '../plan.js';
import { checkPlan, type Refuse } from './check-plan.js';
import { dropDependenciesOn, isEnabled, outlineWithout } from './enabled.js';
import { readEnv } from './env.js';
import { checkFileKeys, STOP_RULES } from './keys.js';
import { readDisplay, readProcess } from './read-process.js';
import { itemsOf, Scope } from './variables.js';

const STDIN_NAMES = ['stdin', '/dev/stdin', '/dev/fd/0', '/proc/self/fd/0'];

export interface ReadOptions {
  /** The directory that relative paths start from. */
  directory: string;
  /** The environment of `up`. */
  env: Environment;
  /** The processes that were asked for by name. None means all. */
  only: readonly string[];
  /** Undefined if the file is only checked, as with `up --check`, which needs no privilege. */
  runAs?: ((user: User) => RunAs) | undefined;
}

/** Reads a process file and checks all of it. */
export async function readPlan(source: Source, { directory, env, only, runAs }: ReadOptions): Promise<Plan> {
  const [first, second] = parseYaml(source);
  if (!first) throw new UsageError(`${source.name} is empty: list what to run under processes:`);
  second?.root.refuse('a second document starts here: join the two, or run one file at a time');
  const { root } = first;
  checkFileKeys(root.entries());
  const entries = root.get('processes').entries();
  if (entries.length === 0) root.get('processes').refuse('there is nothing to run: list it under processes:');

  const scope = new Scope(env, new Scope(env, false).switch(root.get('expand')) ?? false);
  await readEnv(root, scope, { directory, mayBeWritten: false });

  const names = entries.map(({ name }) => name);
  const disabled = new Set(entries.filter(({ value }) => !isEnabled(value, scope)).map(({ name }) => name));
  const outline = outlineWithout(disabled, readOutline(root, names, scope), root);
  const surroundings = { directory, runAs, outline, display: readDisplay(root, scope, PROCESS_DEFAULTS) };
  const read = async (entry: Entry, isLeftOut: boolean): Promise<ProcessPlan> => {
    const process = await readProcess(entry, scope.forProcess(isLeftOut), surroundings);
    if (disabled.size > 0 && !disabled.has(entry.name)) dropDependenciesOn(disabled, process, outline, root);
    return process;
  };
  const refuse: Refuse = (name, key, message) =>
    (key === 'keystones' || key === 'sidecars' ? root : root.get('processes', name)).get(key).refuse(message);

  for (const entry of entries.filter(({ name }) => disabled.has(name))) {
    if (only.includes(entry.name))
      refuse(entry.name, 'enabled', `${entry.name} is asked for, and is not enabled: enable it`);
    await read(entry, true);
  }
  const enabled = entries.filter(({ name }) => !disabled.has(name));
  let plan = outline;
  if (only.length > 0)
    plan = await (
      await import('./select.js')
    ).selectPlan(only, outline, { file: source.name, entries: enabled, read, refuse });
  else for (const entry of enabled) plan.processes.push(await read(entry, false));

  plan = checkPlan(plan, refuse);
  const heir = plan.processes.find(({ stdin }) => stdin === 'inherit')?.name;
  if (heir !== undefined && STDIN_NAMES.includes(source.name))
    refuse(
      heir,
      'stdin',
      `this file has used up stdin, so ${heir} cannot inherit it: save the file, and pass its path`,
    );
  return plan;
}

/** Reads the lists at the top of the file, and leaves the processes for later. */
function readOutline(root: Field, known: readonly string[], scope: Scope): Plan {
  const readNames = (key: string, check?: (name: string, item: Field) => void): string[] =>
    itemsOf(root.get(key)).flatMap((item) => {
      if (item.isEmpty) return [];
      const { text, fill } = scope.template(item);
      const names = splitList(text).map(fill).filter(Boolean);
      for (const name of names) {
        if (!known.includes(name)) item.refuse(`no process is named ${quoted(name)}${suggestOneOf(name, known)}`);
        check?.(name, item);
      }
      return names;
    });
  const [keystones, sidecars] = [readNames('keystones'), readNames('sidecars')];
  const listed = new Set([...keystones, ...sidecars]);
  const setup = readNames('setup', (name, item) => {
    if (listed.has(name)) item.refuse(`${name} is listed twice: name it once, in setup, keystones or sidecars`);
    listed.add(name);
  });
  const stopWhen = scope.choice(root.get('stop-when'), STOP_RULES) ?? 'all';
  return { setup, keystones, sidecars, stopWhen, processes: [] };
}
