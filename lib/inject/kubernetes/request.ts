import { isOptionName, OPTION_NAMES, type OptionName, OPTIONS } from '../../config/options.js';
import { didYouMean, suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import {
  type InjectSettings,
  isSettingName,
  parseItems,
  parseWords,
  SETTING_NAMES,
  type SettingName,
  SETTINGS,
} from '../settings.js';
import { ourAnnotations, PREFIX } from './annotations.js';
import { type Field, nameOf, readField, type Warn } from './field.js';
import type { Workload } from './workloads.js';

/** Each container is compared with every other. */
const MAX_CONTAINERS = 128;

/** They are the same for the whole pod, or the container's own name. */
export const ROLE_OPTIONS = ['name', 'keystones', 'sidecars'] as const;

/** An annotation epitaph/OPTION.CONTAINER. With no items, it only keeps the option from being derived. */
export interface ContainerOption {
  container: string;
  option: OptionName | 'command';
  items: string[];
  where: Field;
}

/** What is asked of one pod, by its annotations and by the settings that they do not replace. */
export interface Request extends InjectSettings {
  containerOptions: ContainerOption[];
  /** The annotation that gave a setting, if one did. */
  annotationOf(setting: SettingName): Field | undefined;
  /** The same, or else the pod's containers. */
  whereIs(setting: SettingName): Field;
}

/** Nothing, unless the workload is annotated or holds one of `--keystones`. */
export function requestFor(workload: Workload, settings: InjectSettings, warn: Warn): Request | undefined {
  const { template, owners, spec, title } = workload;
  const annotations = ourAnnotations(template);
  if (annotations.length === 0) {
    const [misplaced] = owners.flatMap(ourAnnotations);
    misplaced?.refuse(`${misplaced.step} has no effect here: move it to the annotations of the pod template`);
  }
  if (workload.containers.length > MAX_CONTAINERS) {
    spec.get('containers').refuse(`${title} has more than ${MAX_CONTAINERS} containers: split it`);
  }
  const { annotated, containerOptions } = readAnnotations(annotations, workload);
  const annotationOf = (setting: SettingName): Field | undefined =>
    annotations.find(({ step }) => step === PREFIX + setting);
  const whereIs = (setting: SettingName): Field => annotationOf(setting) ?? spec.get('containers');

  // One command line serves many workloads, so each takes the names that it has.
  const names = [...workload.containers.map(({ name }) => name), ...spec.get('initContainers').items().map(nameOf)];
  const present = (wanted: string[]): string[] => wanted.filter((name) => names.includes(name));
  const has = (wanted: string[]): boolean => workload.containers.some(({ name }) => wanted.includes(name));
  if (!annotated.keystones?.length && (annotated.keystones || !has(settings.keystones))) {
    if (annotated.sidecars?.length) {
      whereIs('sidecars').refuse(`add ${PREFIX}keystones, to say whom the sidecars serve`);
    }
    if (annotated.keystones) {
      for (const unused of annotations.filter((annotation) => annotation !== annotationOf('keystones'))) {
        warn(unused, `${unused.step} has no effect: the empty ${PREFIX}keystones leaves ${title} out`);
      }
    } else if (annotations.length > 0 || has(settings.sidecars)) {
      warn(whereIs('keystones'), `${title} has no keystone and is left as it is: add ${PREFIX}keystones`);
    }
    return undefined;
  }
  return {
    ...settings,
    keystones: present(settings.keystones),
    // The sidecars on the command line serve the keystones on the command line.
    sidecars: annotated.keystones ? [] : present(settings.sidecars),
    // A pod that chooses how it gets the executable overrides either way of choosing that.
    ...(annotated.delivery && { executable: [] }),
    ...(annotated.executable && { delivery: [] }),
    ...annotated,
    containerOptions,
    annotationOf,
    whereIs,
  };
}

function readAnnotations(
  annotations: Field[],
  { containers }: Workload,
): { annotated: Partial<Record<SettingName, string[]>>; containerOptions: ContainerOption[] } {
  const annotated: Partial<Record<SettingName, string[]>> = {};
  const containerOptions: ContainerOption[] = [];
  const names = containers.map(({ name }) => name);
  for (const where of annotations) {
    const key = String(where.step);
    const [, option = '', container] = /^([^.]*)(?:\.(.*))?$/s.exec(key.slice(PREFIX.length)) ?? [];
    if (where.isList) where.refuse(`${key} must be text, as every annotation is: write a list as "a,b"`);
    const text = where.optionalText() ?? '';

    if (container === undefined && isSettingName(option)) {
      const setting = SETTINGS[option];
      if (text === '' && setting.shape !== 'list') continue;
      annotated[option] = readField(where, text, () => parseItems(setting, text));
    } else if (container === undefined || !names.includes(container)) {
      where.refuse(unknownAnnotation(key, option, names));
    } else if (option === 'command') {
      containerOptions.push({ container, option, where, items: readField(where, text, parseWords) });
    } else if (isContainerOption(option)) {
      const items = text.trim() === '' ? [] : readField(where, text, () => parseItems(OPTIONS[option], text));
      containerOptions.push({ container, option, where, items });
    } else {
      where.refuse(unknownAnnotation(key, option, names));
    }
  }
  return { annotated, containerOptions };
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
  const forOne = ['command', ...OPTION_NAMES.filter(isContainerOption)].flatMap(forEach);
  return (
    start + (didYouMean(key, [...forPod, ...forOne]) || suggestOneOf(key, [...forPod, `${PREFIX}OPTION.CONTAINER`]))
  );
}
