import type { Entry, Field } from '../../documents/field.js';
import type { Source } from '../../documents/source.js';
import { parseYaml } from '../../documents/yaml.js';
import { UsageError } from '../../log/errors.js';
import { quoted, suggestOneOf } from '../../log/text.js';
import { type Environment, keyword, splitList } from '../../values/basic.js';
import type { Plan, ProcessPlan } from '../plan.js';
import { planProcesses } from './check-plan.js';
import { readEnv } from './env.js';
import { checkFileKeys, OUTPUT_STYLES, STOP_RULES } from './keys.js';
import { readProcess } from './read-process.js';
import { itemsOf, parseAt, Scope } from './variables.js';

interface ReadOptions {
  /** The directory that relative paths start from. */
  directory: string;
  /** The environment of `up`. */
  env: Environment;
  /** The processes that were asked for by name. None means all. */
  only: readonly string[];
  /** The file is only checked, as with `up --check`. */
  isCheck: boolean;
}

/** Reads a process file and checks all of it. */
export async function readPlan(source: Source, { directory, env, only, isCheck }: ReadOptions): Promise<Plan> {
  const [first, second] = parseYaml(source);
  if (!first) throw new UsageError(`${source.name} is empty: list what to run under processes:`);
  second?.root.refuse('a second document starts here: join the two, or run one file at a time');
  const { root } = first;
  checkFileKeys(root.entries());
  const entries = root.get('processes').entries();
  if (entries.length === 0) root.get('processes').refuse('there is nothing to run: list it under processes:');

  const expand = root.get('expand');
  const expands = parseAt(expand, 'expand', expand.optionalText() ?? 'false', keyword('true', 'false')) === 'true';
  const scope = new Scope(env, expands);
  await readEnv(root, scope, directory);

  let plan = readOutline(
    root,
    entries.map(({ name }) => name),
    scope,
  );
  const output = scope.choice(root.get('output'), OUTPUT_STYLES) ?? 'prefix';
  const surroundings = { directory, isCheck, output, setup: plan.setup };
  const read = (entry: Entry, isLeftOut: boolean): Promise<ProcessPlan> =>
    readProcess(entry, scope.forProcess(isLeftOut), surroundings);
  if (only.length > 0) plan = await (await import('./select.js')).selectPlan(only, plan, root, read);
  else for (const entry of entries) plan.processes.push(await read(entry, false));
  const processes = planProcesses(plan, root).map(({ unit: { process }, derived }) => ({
    ...process,
    settings: { ...process.settings, ...derived },
  }));
  return { ...plan, processes };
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
