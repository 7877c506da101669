import { type Leaf, leavesOf } from '../../config/conditions.js';
import { loadConfig } from '../../config/config.js';
import type { PeerDependency } from '../../config/dependencies.js';
import { findGroupProblem } from '../../config/group.js';
import { OPTION_NAMES, type OptionName, type Settings } from '../../config/options.js';
import type { Policy } from '../../config/policy.js';
import { filesReadBy } from '../../config/targets.js';
import type { Value } from '../../documents/value.js';
import { flagsOf, type Plan, type ProcessPlan } from '../plan.js';
import { FILE_KEYS } from './keys.js';

const STDIN_NAMES = ['stdin', '/dev/stdin', '/dev/fd/0', '/proc/self/fd/0'];

export type Policies = ReadonlyMap<string, Policy>;

/** Checks the options of each process, and that the processes go together. */
export function checkPlan(plan: Plan, root: Value): Policies {
  const policies = new Map(plan.processes.map((process) => [process.name, checkOptions(process, plan, root)]));
  if (plan.setup.length > 0) for (const [name, policy] of policies) checkAgainstSteps(name, policy, plan.setup, root);
  const problem = findGroupProblem(policies);
  if (problem) root.get('processes', problem.name, problem.option).refuse(problem.message);
  checkStdin(plan, root);
  return policies;
}

export function checkOptions(planned: ProcessPlan, plan: Plan, root: Value): Policy {
  const { name } = planned;
  const process = root.get('processes', name);
  const { settings, policy, problems } = loadConfig(flagsOf(planned, plan), {}, (option) => option);
  for (const { option, message } of problems) (FILE_KEYS.includes(option) ? root : process).get(option).refuse(message);
  if (policy.role && policy.role !== 'keystone' && policy.expectsRetries) {
    process
      .get('release-on')
      .refuse(
        `up would wait for ${name} for ever: remove release-on. To retry a keystone, give it restart: on-failure`,
      );
  }
  // The process could make the file a link to one of root's, and would be sent what is in it.
  const reader = planned.user && OPTION_NAMES.find((option) => [settings[option]].flat().some(readsFile));
  if (reader) {
    const problem = `a header-file or ca-file would be read as the user of up, not that of ${name}`;
    process.get(reader).refuse(`${problem}: use exec: with a client such as curl`);
  }
  return policy;
}

/** A probe or an action is an item of its option, or the `action` of one. */
function readsFile(item: Extract<Settings[OptionName], unknown[]>[number] | Settings[OptionName]): boolean {
  if (typeof item !== 'object') return false;
  const target = 'action' in item ? item.action : item;
  return 'label' in target && filesReadBy(target).length > 0;
}

/** A step runs alone, so all that anyone can see of it is that it has succeeded. */
function checkAgainstSteps(name: string, policy: Policy, setup: readonly string[], root: Value): void {
  const refuse = (option: string, message: string): never => root.get('processes', name, option).refuse(message);
  const place = setup.indexOf(name);
  if (place >= 0 && policy.restart === 'always')
    refuse(
      'restart',
      `${name} is a set-up step, and would never end: write restart: on-failure, or take it out of setup`,
    );

  const lists: Record<string, Leaf[]> = {
    'birth-deps': policy.birth,
    'death-deps': leavesOf(policy.death),
    'vital-deps': policy.vital,
  };
  for (const [option, leaves] of Object.entries(lists)) {
    for (const { name: peer, condition } of leaves.filter((leaf): leaf is PeerDependency => leaf.kind === 'peer')) {
      const isStep = setup.includes(peer);
      if (place >= 0 && !setup.slice(0, place).includes(peer) && root.get('processes').allEntries().has(peer)) {
        const fix = isStep
          ? 'change their order in setup'
          : `take ${name} out of setup and let others wait for ${name}:succeeded`;
        refuse(option, `${name} is a set-up step, and ends before ${peer} starts: remove the dependency, or ${fix}`);
      }
      if (isStep && (option !== 'birth-deps' || (condition !== 'succeeded' && condition !== 'exited')))
        refuse(
          option,
          `${peer} is a set-up step, and has succeeded before ${name} starts anyway: remove it from ${option}`,
        );
    }
  }
}

function checkStdin({ processes }: Plan, root: Value): void {
  const [first, second] = processes.filter(({ stdin }) => stdin === 'inherit').map(({ name }) => name);
  if (first === undefined) return;
  if (second !== undefined)
    root
      .get('processes', second, 'stdin')
      .refuse(`${first} inherits stdin already, and only one can: write stdin: open`);
  if (STDIN_NAMES.includes(root.origin.source.name))
    root
      .get('processes', first, 'stdin')
      .refuse(`this file has used up stdin, so ${first} cannot inherit it: save the file, and pass its path`);
}
