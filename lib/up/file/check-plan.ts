// Hands the processes to the shared planner, and makes the checks that only `up` needs.
import { OPTION_NAMES, type OptionName, type Settings } from '../../config/options.js';
import type { Policy } from '../../config/policy.js';
import { planRole } from '../../config/roles.js';
import type { Problem } from '../../config/settings.js';
import type { Field } from '../../documents/field.js';
import { DEFAULT_GRACE_MS } from '../../plan/derive.js';
import { peerDependenciesOf, type PlannedWrapper, planWrappers } from '../../plan/plan.js';
import type { Facts, Unit } from '../../plan/unit.js';
import { filesReadBy } from '../../values/targets.js';
import { type Plan, type ProcessPlan, readingOf } from '../plan.js';
import { FILE_KEYS } from './keys.js';

const STDIN_NAMES = ['stdin', '/dev/stdin', '/dev/fd/0', '/proc/self/fd/0'];

/** No platform stands between `up` and a process, so nothing probes it, restarts it or kills it. */
const FACTS: Facts = {
  readyProbe: undefined,
  readyWithin: 0,
  retriedCodes: [],
  stopSignal: undefined,
  gracePeriod: DEFAULT_GRACE_MS,
  leastGracePeriod: 0,
  preStop: undefined,
  isPid1: false,
  awaits: [],
  // The planner would fit a held TERM into the platform's grace period, and `up` has none.
  adds: { 'hold-timeout': undefined },
};

interface ProcessUnit extends Unit {
  process: ProcessPlan;
}

/** Refuses a plan with a problem, at the line of the file that has to change. */
export function planProcesses(plan: Plan, root: Field): PlannedWrapper<ProcessUnit>[] {
  const units = plan.processes.map((process) => unitOf(process, plan));
  const facts = new Map(units.map(({ name }) => [name, { ...FACTS, isSetupStep: plan.setup.includes(name) }]));
  const refuse = ({ name }: Unit, { option, message }: Problem): never =>
    (FILE_KEYS.includes(option) ? root : root.get('processes', name)).get(option).refuse(message);
  const wrappers = planWrappers({ units, releaseOn: 'exit' }, facts, refuse, (wrapper) => {
    checkOptions(wrapper, root);
    checkAgainstSteps(wrapper.unit.name, wrapper.policy, plan.setup, root);
  });
  checkStdin(plan, root);
  return wrappers;
}

function unitOf(process: ProcessPlan, plan: Plan): ProcessUnit {
  const given = readingOf(process, plan);
  return {
    name: process.name,
    role: planRole(given.settings)?.role,
    isManaged: false,
    env: {},
    given,
    asks: Object.keys(process.settings) as OptionName[],
    isSet: (option) => option in given.sources,
    process,
  };
}

function checkOptions({ unit, settings, policy }: PlannedWrapper<ProcessUnit>, root: Field): void {
  const { name, process } = unit;
  const refuse = (option: OptionName, message: string): never => root.get('processes', name, option).refuse(message);
  if (policy.role && policy.role !== 'keystone' && policy.expectsRetries) {
    const fix = 'remove release-on. To retry a keystone, give it restart: on-failure';
    refuse('release-on', `up would wait for ${name} for ever: ${fix}`);
  }
  // The process could replace the file with a link to a file of root's, and the probe would send it the content.
  const reader = process.user && OPTION_NAMES.find((option) => [settings[option]].flat().some(readsFile));
  if (reader) {
    const problem = `a header-file or ca-file would be read as the user of up, not that of ${name}`;
    refuse(reader, `${problem}: use exec: with a client such as curl`);
  }
}

/** A probe or an action is an item of its option, or the `action` of one. */
function readsFile(item: Extract<Settings[OptionName], unknown[]>[number] | Settings[OptionName]): boolean {
  if (typeof item !== 'object') return false;
  const target = 'action' in item ? item.action : item;
  return 'label' in target && filesReadBy(target).length > 0;
}

/** A set-up step runs alone, so other processes can depend only on its success. */
function checkAgainstSteps(name: string, policy: Policy, setup: readonly string[], root: Field): void {
  const refuse = (option: string, message: string): never => root.get('processes', name, option).refuse(message);
  const place = setup.indexOf(name);
  if (place >= 0 && policy.restart === 'always')
    refuse(
      'restart',
      `${name} is a set-up step, and would never end: write restart: on-failure, or take it out of setup`,
    );

  for (const [option, dependencies] of peerDependenciesOf(policy)) {
    for (const { name: peer, condition } of dependencies) {
      const isStep = setup.includes(peer);
      if (place >= 0 && !setup.slice(0, place).includes(peer)) {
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

function checkStdin({ processes }: Plan, root: Field): void {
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
