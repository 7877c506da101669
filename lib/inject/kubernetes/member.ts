// Reads the containers of a pod as the planner's units.
import { LRUCache } from 'lru-cache';
import type { Flags } from '../../config/arguments.js';
import { splitDependencies } from '../../config/dependencies.js';
import type { Environment } from '../../config/environment.js';
import { withKubexitMeaning } from '../../config/kubexit.js';
import { OPTION_NAMES, type OptionName, variableOf } from '../../config/options.js';
import type { Role } from '../../config/roles.js';
import { type Reading, readSettings } from '../../config/settings.js';
import { splitList } from '../../config/values.js';
import type { Unit } from '../../plan/unit.js';
import type { Field } from './field.js';
import { type Request, ROLE_OPTIONS } from './request.js';
import { readVariables, type Variable, variableFor } from './variables.js';
import type { Container } from './workloads.js';

export interface Member extends Container, Unit {
  variables: ReadonlyMap<string, Variable>;
  /** Its name, and its options as the annotations and the command line have them. */
  flags: Flags;
  /** The annotation or variable by which the user set an option. */
  sourceOf(option: OptionName): Field | undefined;
}

/** What the rest of the pod decides of a container. */
export interface Place {
  isSidecar: boolean;
  isManaged: boolean;
  /** The presets whose container is in the pod, and so is stopped by the kubelet. */
  placedPresets: readonly string[];
  /** The containers that run again after each failure, where this one would not after its release. */
  retried: readonly string[];
}

/** Counted by the length of the keys. Pods of one Job, or of one List, mostly have the same options. */
const readings = new LRUCache<string, Reading>({ max: 256, maxSize: 2 ** 20, sizeCalculation: (_, key) => key.length });

export function readMember(container: Container, request: Request, place: Place): Member {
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
  const hasNoPreset = leaveToKubelet(flags, variables, place.placedPresets);
  const asks = OPTION_NAMES.filter(
    (option) => (flags[option] ?? variableFor(option, variables)) && !(option === 'preset' && hasNoPreset),
  );
  const shared = request.podOptions.filter(({ option }) => !ownSourceOf(option));
  for (const { option, items } of shared) {
    // What all wrappers depend on cannot depend on itself.
    const kept = option.endsWith('-deps') ? items.filter((item) => item.split(':')[0] !== name) : items;
    if (kept.length > 0) flags[option] = kept;
  }
  awaitSuccesses(flags, variables, place.retried);
  const sourceOf = (option: OptionName): Field | undefined =>
    ownSourceOf(option) ?? shared.find((one) => one.option === option)?.where;

  const graveyard = flags.graveyard?.[0] ?? variableFor('graveyard', variables)?.text;
  if ((flags.graveyard ?? variableFor('graveyard', variables)) && !graveyard?.trim().startsWith('/')) {
    sourceOf('graveyard')?.refuse('the graveyard is mounted there: give it an absolute path as its value');
  }
  const given = read(flags, env);
  const role = roleOf(container, request, place);
  const isSet = (option: OptionName): boolean => sourceOf(option) !== undefined;
  return { ...container, role, isManaged: place.isManaged, env, given, asks, isSet, variables, flags, sourceOf };
}

/** The presets that a container's own options name. */
export function presetsOf({ name, value }: Container, { containerOptions }: Request): string[] {
  const annotation = containerOptions.find(({ container, option }) => container === name && option === 'preset');
  return annotation?.items ?? splitList(variableFor('preset', readVariables(value))?.text ?? '');
}

function roleOf({ name, isInit }: Container, { keystones }: Request, place: Place): Role | undefined {
  if (place.isSidecar) return 'sidecar';
  if (isInit || keystones.length === 0) return undefined;
  return keystones.includes(name) ? 'keystone' : 'unlisted';
}

/** A helper that left at the job's first failure would be missing from the retry. */
function awaitSuccesses(flags: Flags, variables: ReadonlyMap<string, Variable>, retried: readonly string[]): void {
  const variable = variables.get(variableOf('death-deps'));
  const items = flags['death-deps'] ?? splitDependencies(variable?.text ?? '');
  const named = (item: string): string => item.replace(/:exited$/i, '');
  if (items.some((item) => retried.includes(named(item))))
    flags['death-deps'] = items.map((item) => (retried.includes(named(item)) ? `${named(item)}:succeeded` : item));
}

/** Takes out the presets that need no quit. True if that leaves none. */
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
function read(flags: Flags, env: Environment): Reading {
  const key = JSON.stringify([flags, env]);
  const known = readings.get(key);
  if (known) return known;
  const written = readSettings(flags, env);
  const reading = { ...written, settings: withKubexitMeaning(written, env) };
  readings.set(key, reading);
  return reading;
}

function refuseOwnRoles(name: string, variables: ReadonlyMap<string, Variable>): void {
  for (const option of ROLE_OPTIONS) {
    const own = variableFor(option, variables);
    // A wrapper that knew of a native sidecar would wait for its tombstone.
    if (own && (option !== 'name' || own.text?.trim() !== name)) {
      own.where.refuse(`inject sets --${option} where it is needed: remove the variable ${own.name}`);
    }
  }
}
