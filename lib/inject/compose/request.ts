// Reads what the flags and the x-epitaph keys ask for: the project's settings, and the role of each service.
import { OPTIONS, type Settings, variableOf } from '../../config/options.js';
import { readValue } from '../../config/settings.js';
import { UsageError } from '../../log/errors.js';
import { didYouMean, quoted, suggestOneOf } from '../../log/text.js';
import { inStartOrder } from '../../plan/wrapping.js';
import {
  type InjectSettings,
  isSettingName,
  noSettings,
  overlay,
  parseItems,
  SETTING_NAMES,
  SETTINGS,
} from '../settings.js';
import {
  escapeDollars,
  hasVariable,
  type Project,
  readExtension,
  RESERVED_OPTIONS,
  restartPolicy,
  type Service,
  servicesOf,
  unescapeDollars,
} from './project.js';

export interface ProjectRequest {
  project: Project;
  settings: InjectSettings;
  /** The epitaph image as the override will spell it, with any variable left in. */
  image: string | undefined;
  /** Every service of the project, sorted by name. */
  all: Service[];
  /** The services that have a container and are not skipped. The sidecars come first, in their start order. */
  included: Service[];
  keystones: Service[];
  sidecars: Service[];
  /** With `never` the project is a stack, whose helpers outlive the keystones. Any other value makes it a job. */
  releaseOn: Settings['release-on'];
}

/** Returns undefined if the project has no keystone and no option, since there is then nothing to do. */
export function readRequest(project: Project, flags: InjectSettings): ProjectRequest | undefined {
  const refuse = (message: string): never => {
    throw new UsageError(`${project.label}: ${message}`);
  };
  const settings = readProjectSettings(project, flags);
  const all = servicesOf(project);
  const names = all.map(({ name }) => name);
  if (all.length === 0) refuse('it has no services: give the files that you give to docker compose');
  const find = (setting: string, name: string): Service =>
    all.find((service) => service.name === name) ??
    refuse(`${setting}: no service is named ${quoted(name)}${suggestOneOf(name, names)}`);
  const withRole = (setting: 'keystones' | 'sidecars' | 'skip', role: string): Service[] => {
    const named = settings[setting].map((name) => find(setting, name));
    const listed = [...settings.keystones, ...settings.sidecars, ...settings.skip];
    const marked = all.filter(({ name, extension }) => extension.role === role && !listed.includes(name));
    // A flag replaces what the file says, so that one file can serve as a job and as a stack.
    return flags[setting].length > 0 ? named : [...named, ...marked];
  };
  const keystones = withRole('keystones', 'keystone');
  const unorderedSidecars = withRole('sidecars', 'sidecar');
  const skipped = withRole('skip', 'skip');
  for (const name of settings.commands.keys()) find('--command', name);
  const twice = [...keystones, ...unorderedSidecars, ...skipped].find(
    (service, place, list) => list.indexOf(service) < place,
  );
  if (twice) refuse(`${twice.name} is named twice among the keystones, the sidecars and those to skip: keep one`);
  if (keystones.length === 0 && unorderedSidecars.length > 0)
    refuse('the sidecars need --keystones as well, to say whom they serve');
  if (keystones.length === 0 && all.every(({ extension }) => extension.options.size === 0)) return undefined;

  for (const service of [...keystones, ...unorderedSidecars]) {
    if (!service.hasContainer) service.refuse('it has no image: give all the files that define it');
    if (service.replicas === 0) {
      service.refuse('it is scaled to 0, so the others would wait for it in vain: take its role away');
    }
  }
  const dependenciesOf = ({ edges }: Service): Service[] => all.filter(({ name }) => edges.has(name));
  const sidecars = inStartOrder(unorderedSidecars, dependenciesOf).filter((one) => unorderedSidecars.includes(one));
  const included = [...new Set([...sidecars, ...all])].filter(
    (service) => service.hasContainer && !skipped.includes(service),
  );
  included.forEach(refuseAlreadyWrapped);
  const [image] = flags.image.length > 0 ? flags.image.map(escapeDollars) : (writtenSetting(project, 'image') ?? []);
  return {
    project,
    settings,
    image: settings.image.length > 0 ? image?.trim() : undefined,
    all,
    included,
    keystones,
    sidecars,
    releaseOn: releaseOnOf(settings, keystones),
  };
}

/** By default, a keystone that Docker always restarts makes the project a stack. */
function releaseOnOf(
  { 'release-on': [asked] }: InjectSettings,
  keystones: readonly Service[],
): ProjectRequest['releaseOn'] {
  if (keystones.length === 0) return 'never';
  if (asked) return OPTIONS['release-on'].parse(asked);
  return keystones.some((keystone) => restartPolicy(keystone).when === 'always') ? 'never' : 'exit';
}

function writtenSetting({ label, written }: Project, key: string): string[] | undefined {
  return readExtension(written['x-epitaph'], label).find(([other]) => other === key)?.[1];
}

function readProjectSettings(project: Project, flags: InjectSettings): InjectSettings {
  const { label, resolved } = project;
  const file = noSettings();
  for (const [key, items] of readExtension(resolved['x-epitaph'], label)) {
    if (!isSettingName(key)) {
      const fix = didYouMean(key, SETTING_NAMES) || ': put an option of a wrapper in the x-epitaph of a service';
      throw new UsageError(`${label}: x-epitaph: ${quoted(key)} is not a setting of the project${fix}`);
    }
    if (flags[key].length > 0 || items.length === 0) continue;
    if (key !== 'image' && hasVariable(writtenSetting(project, key))) {
      throw new UsageError(
        `${label}: x-epitaph: ${key} has a variable, whose value an override must not hold: write it out, or use \`epitaph compose\``,
      );
    }
    const text = unescapeDollars(items.join('\n'));
    file[key] = readValue(`${label}: x-epitaph: ${key}`, text, () => parseItems(SETTINGS[key], text));
  }
  const given = SETTING_NAMES.filter((key) => flags[key].length > 0).map((key) => [key, flags[key]] as const);
  const settings = overlay(file, { ...Object.fromEntries(given), commands: flags.commands });
  if (settings.delivery.length > 0) {
    throw new UsageError('delivery is for Kubernetes: for compose give --image or --executable, or neither');
  }
  if (settings['sidecars-first'].length > 0)
    throw new UsageError('sidecars-first is for Kubernetes: in compose, use depends_on');
  return settings;
}

function refuseAlreadyWrapped(service: Service): void {
  const option = RESERVED_OPTIONS.find((name) => service.sets(name));
  if (!option) return;
  service.refuse(
    `it is wrapped already, as it sets ${variableOf(option)}: leave out the file that does that, or give --skip ${service.name}`,
  );
}
