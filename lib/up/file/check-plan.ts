// Hands the processes to the shared planner, and makes the checks that only `up` needs.
import type { OptionName } from '../../config/options.js';
import type { Policy } from '../../config/policy.js';
import { planRole } from '../../config/roles.js';
import type { Problem, Reading } from '../../config/settings.js';
import { UsageError } from '../../log/errors.js';
import { quoted, suggestOneOf } from '../../log/text.js';
import { DEFAULT_GRACE_MS } from '../../plan/derive.js';
import { peerDependenciesOf, type PlannedWrapper, planWrappers } from '../../plan/plan.js';
import type { Facts, Unit } from '../../plan/unit.js';
import { asKey, type Plan, type ProcessPlan, readingOf } from '../plan.js';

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

/** Reports a mistake in one key of a process, at the place that has to change. */
export type Refuse = (name: string, key: string, message: string) => never;

export const refuseUsage: Refuse = (_name, _key, message) => {
  throw new UsageError(message);
};

/** `only` are the names that follow the file on the command line. */
export function checkAskedNames(only: readonly string[], names: readonly string[], file: string): void {
  const stranger = only.find((name) => !names.includes(name));
  if (stranger !== undefined)
    throw new UsageError(`${file} has no process named ${quoted(stranger)}${suggestOneOf(stranger, names)}`);
}

/** Returns the plan with the settings that the planner derives. */
export function checkPlan(plan: Plan, refuse: Refuse, spell: Reading['spell'] = asKey): Plan {
  const processes = planProcesses(plan, refuse, spell).map(({ unit: { process }, derived }) => ({
    ...process,
    settings: { ...process.settings, ...derived },
  }));
  return { ...plan, processes };
}

export function planProcesses(
  plan: Plan,
  refuse: Refuse,
  spell: Reading['spell'] = asKey,
): PlannedWrapper<ProcessUnit>[] {
  const units = plan.processes.map((process) => unitOf(process, plan, spell));
  const facts = new Map(units.map(({ name }) => [name, { ...FACTS, isSetupStep: plan.setup.includes(name) }]));
  const refuseUnit = ({ name }: Unit, { option, message }: Problem): never => refuse(name, option, message);
  const wrappers = planWrappers({ units, releaseOn: 'exit' }, facts, refuseUnit, ({ unit: { name }, policy }) => {
    if (policy.role && policy.role !== 'keystone' && policy.expectsRetries) {
      const fix = 'remove release-on. To retry a keystone, give it restart: on-failure';
      refuse(name, 'release-on', `up would wait for ${name} for ever: ${fix}`);
    }
    checkAgainstSteps(name, policy, plan.setup, (option, message) => refuse(name, option, message));
  });
  const [first, second] = plan.processes.filter(({ stdin }) => stdin === 'inherit').map(({ name }) => name);
  if (second !== undefined)
    refuse(second, 'stdin', `${first} inherits stdin already, and only one can: write stdin: open`);
  return wrappers;
}

function unitOf(process: ProcessPlan, plan: Plan, spell: Reading['spell']): ProcessUnit {
  const given = readingOf(process, plan, spell);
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

/** A set-up step runs alone, so other processes can depend only on its success. */
function checkAgainstSteps(
  name: string,
  policy: Policy,
  setup: readonly string[],
  refuse: (option: string, message: string) => never,
): void {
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
