import { loadConfig } from '../../config/config.js';
import { reachableFrom } from '../../config/cycles.js';
import { awaitsEnd, peerNames } from '../../config/dependencies.js';
import type { Environment } from '../../config/environment.js';
import { findGroupProblem } from '../../config/group.js';
import type { Policy } from '../../config/policy.js';
import { splitList } from '../../config/values.js';
import { parseDocuments } from '../../documents/parse.js';
import type { Source } from '../../documents/source.js';
import { type Value } from '../../documents/value.js';
import { UsageError } from '../../log/errors.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { flagsOf, type Plan, type ProcessPlan } from '../plan.js';
import { EXTENSION_KEY, FILE_KEYS } from './keys.js';
import { readProcess } from './read-process.js';

export interface ReadOptions {
  /** What relative paths start from. */
  directory: string;
  /** The environment of `up`. */
  env: Environment;
  /** The processes that were asked for by name. None means all. */
  only: readonly string[];
  /** Nothing will be started. */
  isCheck: boolean;
}

/** Reads a process file and checks all of it. */
export function readPlan(source: Source, { directory }: ReadOptions): Promise<Plan> {
  const [first, second] = parseDocuments(source);
  if (!first) throw new UsageError(`${source.name} is empty: list what to run under processes:`);
  second?.root.refuse('a second document starts here: join the two, or run one file at a time');
  const { root } = first;
  for (const { name, key } of root.entries()) {
    if (!FILE_KEYS.includes(name) && !EXTENSION_KEY.test(name)) {
      key.refuse(`unknown key ${quoted(name)}${suggestOneOf(name, FILE_KEYS)} Keys of your own start with x-`);
    }
  }
  const entries = root.get('processes').entries();
  if (entries.length === 0) root.get('processes').refuse('there is nothing to run: list it under processes:');

  const processes = entries.map((entry) => readProcess(entry, directory));
  const names = processes.map(({ name }) => name);
  const plan: Plan = {
    setup: [],
    stopWhen: 'all',
    keystones: readNames(root.get('keystones'), names),
    sidecars: readNames(root.get('sidecars'), names),
    processes,
  };
  const policies = new Map(processes.map((process) => [process.name, checkOptions(process, plan, root)]));
  const problem = findGroupProblem(policies);
  if (problem) root.get('processes', problem.name, problem.option).refuse(problem.message);
  for (const process of processes) extendBirthTimeout(process, policies);
  return Promise.resolve(plan);
}

/** A database that is given two minutes to start gets them from those that wait for it too. */
function extendBirthTimeout({ name, flags }: ProcessPlan, policies: ReadonlyMap<string, Policy>): void {
  const own = policies.get(name);
  // A timeout that is set no longer pauses for a migration.
  if (!own?.birthTimeoutPauses || own.birth.some(awaitsEnd)) return;
  const waits = new Map([...policies].map(([member, { birth }]) => [member, peerNames(birth)]));
  const chain = reachableFrom(waits, [name]);
  const timeouts = [...chain].map((member) => policies.get(member)?.birthTimeout ?? 0);
  const longest = Math.max(...timeouts.filter((timeout) => timeout !== 'never'));
  if (longest !== own.birthTimeout) flags['birth-timeout'] = [`${longest}ms`];
}

function readNames(list: Value, known: readonly string[]): string[] {
  return (list.isList ? list.items() : [list]).flatMap((item) => {
    const names = splitList(item.optionalText() ?? '');
    const stranger = names.find((name) => !known.includes(name));
    if (stranger !== undefined) item.refuse(`no process is named ${quoted(stranger)}${suggestOneOf(stranger, known)}`);
    return names;
  });
}

function checkOptions(planned: ProcessPlan, plan: Plan, root: Value): Policy {
  const { name } = planned;
  const process = root.get('processes', name);
  const { policy, problems } = loadConfig(flagsOf(planned, plan), {}, (option) => option);
  for (const { option, message } of problems) (FILE_KEYS.includes(option) ? root : process).get(option).refuse(message);
  if (policy.role && policy.role !== 'keystone' && policy.expectsRetries) {
    process
      .get('release-on')
      .refuse(
        `up would wait for ${name} for ever: remove release-on. To retry a keystone, give it restart: on-failure`,
      );
  }
  return policy;
}
