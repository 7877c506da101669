// Reads what the user asks of one pod, from its annotations and from the command line.
import { isOptionName, OPTION_NAMES, type OptionName, OPTIONS, type Settings } from '../../config/options.js';
import type { Field } from '../../documents/field.js';
import { didYouMean, quoted, suggestOneOf } from '../../log/text.js';
import {
  type InjectSettings,
  isSettingName,
  overlay,
  parseItems,
  parseWords,
  SETTING_NAMES,
  type SettingName,
  SETTINGS,
} from '../settings.js';
import {
  nameOf,
  ourAnnotations,
  PREFIX,
  readField,
  refuseInitContainer,
  type Warn,
  type Workload,
} from './workloads.js';

/** Planning compares each container with every other, so its time grows with the square of their number. */
const MAX_CONTAINERS = 128;

/** Users cannot set these for one container. The roles are the whole pod's, and a wrapper has its container's name. */
export const ROLE_OPTIONS = ['name', 'keystones', 'sidecars'] as const;

/** The settings of `inject` that are wrap options too. */
const SHARED_SETTINGS = ['release-on', 'hold-timeout', 'birth-timeout'] as const;

/** An annotation epitaph/OPTION.CONTAINER. An empty value keeps the option from being derived. */
export interface ContainerOption {
  container: string;
  option: OptionName | 'command';
  items: string[];
  where: Field;
}

/** An option for every wrapper of the pod that does not set it itself. */
interface PodOption {
  option: OptionName;
  items: string[];
  where: Field;
}

/** What the user asks of one pod: its annotations, laid over the settings from the command line. */
export interface PodRequest extends InjectSettings {
  areSidecarsFirst: boolean;
  /** Replaces what the restart policy implies. */
  releaseOn: Settings['release-on'] | undefined;
  containerOptions: ContainerOption[];
  podOptions: PodOption[];
  /** The annotation that gave a setting, if one did. */
  annotationOf: (setting: SettingName) => Field | undefined;
  /** Where a message about a setting points: at its annotation, or else at the pod's containers. */
  whereIs: (setting: SettingName) => Field;
}

/** Undefined if nothing is asked: the workload has no keystone, and no container has an annotation of its own. */
export function requestFor(workload: Workload, settings: InjectSettings, warn: Warn): PodRequest | undefined {
  const { template, owners, spec, title } = workload;
  const annotations = ourAnnotations(template);
  if (annotations.length === 0) {
    const [misplaced] = owners.flatMap(ourAnnotations);
    misplaced?.refuse(`${misplaced.step} has no effect here: move it to the annotations of the pod template`);
  }
  if (workload.wrappable.length > MAX_CONTAINERS) {
    spec.get('containers').refuse(`${title} has more than ${MAX_CONTAINERS} containers: split it`);
  }
  const { annotated, containerOptions, podOptions } = readAnnotations(annotations, workload);
  const annotationOf = (setting: SettingName): Field | undefined =>
    annotations.find(({ step }) => step === PREFIX + setting);
  const whereIs = (setting: SettingName): Field => annotationOf(setting) ?? spec.get('containers');

  // One command line serves many workloads, so each workload takes only the names that it has.
  const names = [...workload.containers.map(({ name }) => name), ...workload.initContainers.map(nameOf)];
  const present = (wanted: string[]): string[] => wanted.filter((name) => names.includes(name));
  const has = (wanted: string[]): boolean => workload.containers.some(({ name }) => wanted.includes(name));
  const hasKeystones = annotated.keystones ? annotated.keystones.length > 0 : has(settings.keystones);
  if (!hasKeystones && annotated.sidecars?.length) {
    whereIs('sidecars').refuse(`add ${PREFIX}keystones, to say whom the sidecars serve`);
  }
  if (!hasKeystones && annotated.keystones) {
    for (const unused of annotations.filter((annotation) => annotation !== annotationOf('keystones'))) {
      warn(unused, `${unused.step} has no effect: the empty ${PREFIX}keystones leaves ${title} out`);
    }
    return undefined;
  }
  if (!hasKeystones && containerOptions.length === 0) {
    if (annotations.length > 0 || has(settings.sidecars))
      warn(whereIs('keystones'), `${title} has no keystone and is left as it is: add ${PREFIX}keystones`);
    return undefined;
  }
  const flagged = {
    ...settings,
    keystones: hasKeystones ? present(settings.keystones) : [],
    // The sidecars on the command line serve the keystones on the command line.
    sidecars: annotated.keystones || !hasKeystones ? [] : present(settings.sidecars),
  };
  const merged = overlay(flagged, annotated);
  const shared = SHARED_SETTINGS.filter((option) => merged[option].length > 0);
  podOptions.push(...shared.map((option) => ({ option, items: merged[option], where: whereIs(option) })));
  const areSidecarsFirst = merged['sidecars-first'][0] === 'true';
  const [releaseOn] = merged['release-on'].map(OPTIONS['release-on'].parse);
  return { ...merged, areSidecarsFirst, releaseOn, containerOptions, podOptions, annotationOf, whereIs };
}

function readAnnotations(
  annotations: Field[],
  workload: Workload,
): Pick<PodRequest, 'containerOptions' | 'podOptions'> & { annotated: Partial<Record<SettingName, string[]>> } {
  const annotated: Partial<Record<SettingName, string[]>> = {};
  const containerOptions: ContainerOption[] = [];
  const podOptions: PodOption[] = [];
  const names = workload.wrappable.map(({ name }) => name);
  for (const where of annotations) {
    const key = String(where.step);
    const [, option = '', container] = /^([^.]*)(?:\.(.*))?$/s.exec(key.slice(PREFIX.length)) ?? [];
    if (where.isList) where.refuse(`${key} must be text, as every annotation is: write a list as "a,b"`);
    const text = where.optionalText() ?? '';

    if (container === undefined && isSettingName(option)) {
      const setting = SETTINGS[option];
      if (text === '' && setting.shape !== 'list') continue;
      annotated[option] = readField(where, text, () => parseItems(setting, text));
    } else if (container !== undefined && !names.includes(container)) {
      refuseInitContainer(container, where, workload);
      where.refuse(unknownAnnotation(key, option, names));
    } else if (container !== undefined && option === 'command') {
      containerOptions.push({ container, option, where, items: readField(where, text, parseWords) });
    } else if (isContainerOption(option)) {
      const items = text.trim() === '' ? [] : readField(where, text, () => parseItems(OPTIONS[option], text));
      if (container === undefined) podOptions.push({ option, where, items });
      else containerOptions.push({ container, option, where, items });
    } else {
      where.refuse(unknownAnnotation(key, option, names));
    }
  }
  return { annotated, containerOptions, podOptions };
}

function isContainerOption(text: string): text is OptionName {
  return isOptionName(text) && !ROLE_OPTIONS.some((option) => option === text);
}

function unknownAnnotation(key: string, option: string, containers: readonly string[]): string {
  const forEach = (name: string): string[] => containers.map((container) => `${PREFIX}${name}.${container}`);
  const start = `unknown annotation ${quoted(key)}`;
  if (option === 'name') return `${start}: a wrapper has the name of its container, so remove it`;
  if (option === 'command' || isContainerOption(option)) return start + suggestOneOf(key, forEach(option));
  if (isSettingName(option)) return `${start}: this is set for the whole pod, so write ${PREFIX}${option}`;
  const forPod = SETTING_NAMES.map((name) => PREFIX + name);
  const options = OPTION_NAMES.filter(isContainerOption);
  const forOne = [...options.map((name) => PREFIX + name), ...['command', ...options].flatMap(forEach)];
  return (
    start + (didYouMean(key, [...forPod, ...forOne]) || suggestOneOf(key, [...forPod, `${PREFIX}OPTION.CONTAINER`]))
  );
}
