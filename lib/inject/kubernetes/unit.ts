// Reads the containers of a pod as the planner's units.
import { LRUCache } from 'lru-cache';
import type { Flags } from '../../config/arguments.js';
import { peerNames, splitDependencies } from '../../config/dependencies.js';
import { OPTION_NAMES, type OptionName, variableOf } from '../../config/options.js';
import type { Role } from '../../config/roles.js';
import { type Reading, readSettings, unknownVariables } from '../../config/settings.js';
import type { Field } from '../../documents/field.js';
import type { Unit } from '../../plan/unit.js';
import { type Environment, splitList } from '../../values/basic.js';
import { type PodRequest, ROLE_OPTIONS } from './request.js';
import { readVariables, type Variable, variableFor } from './variables.js';
import { type Container, refuseInitContainer, type Warn, type Workload } from './workloads.js';

/** A container as the planner sees it. */
export interface PodUnit extends Container, Unit {
  variables: ReadonlyMap<string, Variable>;
  /** The wrapper's name, and the options that annotations and the command line give it, in the user's own spelling. */
  flags: Flags;
  /** The annotation or variable by which the user set an option. */
  sourceOf(option: OptionName): Field | undefined;
}

/** What the rest of the pod decides about one container. */
interface PartInPod {
  isSidecar: boolean;
  isManaged: boolean;
  /** The presets whose containers are in the pod. The kubelet stops those, so no wrapper has to tell them to quit. */
  placedPresets: readonly string[];
  /**
   * The containers that the kubelet runs again after each failure, and whose retries this container has to stay for.
   */
  retried: readonly string[];
}

/** Caches parsed options, since the pods of one Job or one List mostly have the same ones. */
const readings = new LRUCache<string, Reading>({ max: 256, maxSize: 2 ** 20, sizeCalculation: (_, key) => key.length });

export function readUnit(container: Container, request: PodRequest, part: PartInPod): PodUnit {
  const { name } = container;
  const variables = readVariables(container.value);
  refuseOwnRoles(name, variables);
  const known = [...variables.values()].map(({ name, text }) => [name, text] as const);
  const env: Environment = { ...Object.fromEntries(known), KUBERNETES_SERVICE_HOST: 'any' };
  const annotations = request.containerOptions.filter((annotation) => annotation.container === name);
  const ownSourceOf = (option: OptionName): Field | undefined =>
    (annotations.find((annotation) => annotation.option === option) ?? variableFor(option, variables))?.where;

  const flags: Flags = { name: [name] };
  for (const { option, items } of annotations) if (option !== 'command' && items.length > 0) flags[option] = items;
  if (request.keystones.includes(name) && request.preset.length > 0 && !ownSourceOf('preset'))
    flags.preset = request.preset;
  const hasNoPreset = leaveToKubelet(flags, variables, part.placedPresets);
  const asks = OPTION_NAMES.filter(
    (option) => (flags[option] ?? variableFor(option, variables)) && !(option === 'preset' && hasNoPreset),
  );
  const shared = request.podOptions.filter(({ option }) => !ownSourceOf(option));
  for (const { option, items } of shared) {
    // A container that all wrappers depend on must not depend on itself.
    const kept = option.endsWith('-deps') ? items.filter((item) => item.split(':')[0] !== name) : items;
    if (kept.length > 0) flags[option] = kept;
  }
  awaitSuccesses(flags, variables, part.retried);
  const sourceOf = (option: OptionName): Field | undefined =>
    ownSourceOf(option) ?? shared.find((one) => one.option === option)?.where;

  const graveyard = flags.graveyard?.[0] ?? variableFor('graveyard', variables)?.text;
  if ((flags.graveyard ?? variableFor('graveyard', variables)) && !graveyard?.trim().startsWith('/')) {
    sourceOf('graveyard')?.refuse('the graveyard is mounted there: give it an absolute path as its value');
  }
  const given = readOptions(flags, env);
  const role = roleOf(container, request, part);
  const isSet = (option: OptionName): boolean => sourceOf(option) !== undefined;
  return { ...container, role, isManaged: part.isManaged, env, given, asks, isSet, variables, flags, sourceOf };
}

/** Refuses a bad option, and warns of a variable that looks like ours but is unknown. */
export function checkOwnOptions(unit: PodUnit, workload: Workload, warn: Warn): void {
  const { given, variables, env, value } = unit;
  for (const { option, message } of given.problems) (unit.sourceOf(option) ?? value).refuse(message);
  for (const option of ['birth-deps', 'death-deps', 'vital-deps'] as const) {
    for (const name of peerNames(given.settings[option])) {
      refuseInitContainer(name, unit.sourceOf(option) ?? value, workload);
    }
  }
  for (const { variable, message } of variables.size > 0 ? unknownVariables(env) : []) {
    warn(variables.get(variable)?.where ?? value, message);
  }
}

/** The presets that a container's own options name. */
export function presetsOf({ name, value }: Container, { containerOptions }: PodRequest): string[] {
  const annotation = containerOptions.find(({ container, option }) => container === name && option === 'preset');
  return annotation?.items ?? splitList(variableFor('preset', readVariables(value))?.text ?? '');
}

function roleOf({ name, isInit }: Container, { keystones }: PodRequest, part: PartInPod): Role | undefined {
  if (part.isSidecar) return 'sidecar';
  if (isInit || keystones.length === 0) return undefined;
  return keystones.includes(name) ? 'keystone' : 'unlisted';
}

/**
 * Makes each death dependency on a retried container wait for its success, or the retry would run without this helper.
 */
function awaitSuccesses(flags: Flags, variables: ReadonlyMap<string, Variable>, retried: readonly string[]): void {
  const variable = variables.get(variableOf('death-deps'));
  const items = flags['death-deps'] ?? splitDependencies(variable?.text ?? '');
  const named = (item: string): string => item.replace(/:exited$/i, '');
  if (items.some((item) => retried.includes(named(item))))
    flags['death-deps'] = items.map((item) => (retried.includes(named(item)) ? `${named(item)}:succeeded` : item));
}

/** Removes the presets whose containers the kubelet stops. True if that removes the last one. */
function leaveToKubelet(flags: Flags, variables: ReadonlyMap<string, Variable>, placed: readonly string[]): boolean {
  const variable = variableFor('preset', variables);
  const presets = flags.preset ?? splitList(variable?.text ?? '');
  const kept = presets.filter((preset) => !placed.includes(preset));
  if (kept.length === presets.length) return false;
  // An empty flag wins over the variable.
  if (kept.length > 0 || variable) flags.preset = kept.length > 0 ? kept : [''];
  else delete flags.preset;
  return kept.length === 0;
}

/** The result is shared, and must not be changed. */
function readOptions(flags: Flags, env: Environment): Reading {
  const key = JSON.stringify([flags, env]);
  const known = readings.get(key);
  if (known) return known;
  const reading = readSettings(flags, env);
  readings.set(key, reading);
  return reading;
}

function refuseOwnRoles(name: string, variables: ReadonlyMap<string, Variable>): void {
  for (const option of ROLE_OPTIONS) {
    const own = variableFor(option, variables);
    // A wrapper whose roles named a native sidecar would wait for a tombstone that is never written.
    if (own && (option !== 'name' || own.text?.trim() !== name)) {
      own.where.refuse(`inject sets --${option} where it is needed: remove the variable ${own.name}`);
    }
  }
}
