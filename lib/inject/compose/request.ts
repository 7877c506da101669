// What the flags and the x-epitaph keys ask for.
import { variableOf } from '../../config/options.js';
import { badValue } from '../../config/settings.js';
import { BadValue, isName } from '../../config/values.js';
import { UsageError } from '../../log/errors.js';
import { didYouMean, suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { type InjectSettings, isSettingName, parseItems, SETTING_NAMES, SETTINGS } from '../settings.js';
import { OWN_OPTIONS, readExtension } from './extension.js';
import { hasVariable, literal, plain, type Project } from './model.js';
import { type Service, servicesOf, type Warn } from './service.js';

export interface Request {
  /** The flags, with the project's x-epitaph where a flag is not given. */
  settings: InjectSettings;
  /** The epitaph image as the override says it, with any variable left in. */
  image: string | undefined;
  all: Service[];
  wrapped: Service[];
  keystones: Service[];
  sidecars: Service[];
  /** Named as sidecars, but in a profile that may be off, so that no wrapper may wait for them. */
  optionalSidecars: Service[];
}

export function readRequest(project: Project, flags: InjectSettings, warn: Warn): Request {
  const refuse = (message: string): never => {
    throw new UsageError(`${project.label}: ${message}`);
  };
  const settings = withProjectSettings(project, flags, warn);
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
    return flags[setting].length > 0 ? named : [...named, ...inStartOrder(marked, all)];
  };
  const [keystones, named, skipped] = [
    withRole('keystones', 'keystone'),
    withRole('sidecars', 'sidecar'),
    withRole('skip', 'skip'),
  ];
  for (const name of settings.commands.keys()) find('--command', name);
  const twice = [...keystones, ...named, ...skipped].find((service, place, list) => list.indexOf(service) < place);
  if (twice) refuse(`${twice.name} is named twice among the keystones, the sidecars and those to skip: keep one`);
  if (keystones.length === 0 && named.length > 0)
    refuse('the sidecars need --keystones as well, to say whom they serve');
  if (keystones.length === 0 && all.every(({ extension }) => extension.options.size === 0)) {
    refuse(`say which services do the work, with --keystones or x-epitaph: choose from ${names.join(', ')}`);
  }

  // A service of a provider has no container.
  const hasContainer = ({ resolved }: Service): boolean => Boolean(resolved.image ?? resolved.build);
  for (const service of [...keystones, ...named]) {
    if (!hasContainer(service)) service.refuse('it has no image to wrap: give all the files that define it');
    if ((service.resolved.deploy?.replicas ?? service.resolved.scale) === 0) {
      service.refuse('it is scaled to 0, so the others would wait for it in vain: take its role away');
    }
  }
  const wrapped = all.filter((service) => hasContainer(service) && !skipped.includes(service));
  wrapped.forEach(checkWrappable);
  const isOptional = (sidecar: Service): boolean => wrapped.some((service) => !service.isAlwaysWith(sidecar));
  const optionalSidecars = named.filter(isOptional);
  for (const { name } of optionalSidecars) {
    warn(`${name} is in a profile that may be off, so the keystones wait for it through depends_on alone`);
  }
  const sidecars = named.filter((sidecar) => !isOptional(sidecar));
  const [image] = flags.image.length > 0 ? flags.image.map(literal) : (writtenSetting(project, 'image') ?? []);
  return {
    settings,
    image: settings.image.length > 0 ? image?.trim() : undefined,
    all,
    wrapped,
    keystones,
    sidecars,
    optionalSidecars,
  };
}

function writtenSetting({ label, written }: Project, key: string): string[] | undefined {
  return readExtension(written['x-epitaph'], label).find(([other]) => other === key)?.[1];
}

function withProjectSettings(project: Project, flags: InjectSettings, warn: Warn): InjectSettings {
  const { label, resolved } = project;
  const settings = { ...flags };
  for (const [key, items] of readExtension(resolved['x-epitaph'], label)) {
    if (!isSettingName(key)) {
      const fix = didYouMean(key, SETTING_NAMES) || ': put a wrap option in the x-epitaph of a service';
      throw new UsageError(`${label}: x-epitaph: ${quoted(key)} is not a setting of the project${fix}`);
    }
    if (flags[key].length > 0 || items.length === 0) continue;
    const text = plain(items.join('\n'));
    try {
      settings[key] = parseItems(SETTINGS[key], text);
    } catch (error) {
      throw error instanceof BadValue
        ? new UsageError(`${label}: x-epitaph: ${badValue(key, text, error.message)}`)
        : error;
    }
    if (key !== 'image' && hasVariable(writtenSetting(project, key)))
      warn(`x-epitaph: ${key} has a variable: run inject again when its value changes`);
  }
  if (settings.delivery.length > 0) {
    throw new UsageError('delivery is for Kubernetes: for compose give --image or --executable, or neither');
  }
  if (settings['sidecars-first'].length > 0)
    throw new UsageError('sidecars-first is for Kubernetes: in compose, use depends_on');
  return settings;
}

/** Compose keeps no order of services, so they go by name, each after those that it depends on. */
function inStartOrder(services: readonly Service[], all: readonly Service[]): Service[] {
  const [seen, ordered] = [new Set<Service>(), [] as Service[]];
  const visit = (service: Service): void => {
    if (seen.has(service)) return;
    seen.add(service);
    all.filter(({ name }) => service.edges.has(name)).forEach(visit);
    if (services.includes(service)) ordered.push(service);
  };
  services.forEach(visit);
  return ordered;
}

function checkWrappable(service: Service): void {
  const skip = `or give --skip ${service.name}`;
  if (!isName(service.name)) {
    service.refuse(
      'a wrapper needs a name of up to 63 characters that starts with a letter or digit: rename it, or give it `x-epitaph: {role: skip}`',
    );
  }
  const own = OWN_OPTIONS.find((option) => service.sets(option));
  if (own) {
    service.refuse(`it is wrapped already, as it sets ${variableOf(own)}: leave out the file that does that, ${skip}`);
  }
}
