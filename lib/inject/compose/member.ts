// Reads the services of a project as the planner's units.
import { withKubexitMeaning } from '../../config/kubexit.js';
import { OPTION_NAMES, type OptionName, variableOf } from '../../config/options.js';
import type { Role } from '../../config/roles.js';
import { readSettings } from '../../config/settings.js';
import type { Unit } from '../../plan/unit.js';
import type { Engine } from './docker.js';
import type { Image, Images } from './images.js';
import { COMPLETED, literal, plain } from './model.js';
import type { Request } from './request.js';
import type { Service, Warn } from './service.js';

/** What a plan depends on beside the project. */
export interface Circumstances {
  /** The override is saved, as `inject`'s is. So it holds no value of a variable, and nothing that a rebuild outdates. */
  isSaved: boolean;
  /** `epitaph compose` stays to the end of a job and stops the helpers itself. Otherwise their wrappers have to. */
  isFollowed: boolean;
  engine: Engine;
  /** The running executable, and the parts of its unpacked form. The npm form has none. */
  own: { path: string; parts?: string | undefined } | undefined;
  images: Images;
  /** The services that have a container already. A change to one would have compose replace it. */
  existing: Record<'unwrapped' | 'initless' | 'staying', ReadonlySet<string>>;
  warn: Warn;
}

export interface Member extends Unit {
  service: Service;
  /** Undefined if it could not be read. */
  image: Image | undefined;
  /** The variables that hold its options, as the override says them. Those in its own `environment` stay there. */
  variables: Record<string, string>;
  /** The services whose success it waits for. */
  steps: string[];
}

export function readMembers(request: Request, circumstances: Circumstances): Member[] {
  const members = request.members.map((service) => readMember(service, request, circumstances));
  const steps = new Set([
    ...members.flatMap((member) => member.steps),
    ...request.all.flatMap(({ edges }) =>
      [...edges].flatMap(([name, { condition }]) => (condition === COMPLETED ? name : [])),
    ),
  ]);
  // Compose starts another service when a step has succeeded, so a step must never be released with exit 0.
  return members.map((member) =>
    steps.has(member.name) && member.role !== 'keystone' ? { ...member, role: undefined } : member,
  );
}

/** Whether the plan is for one call of `epitaph compose` on a job, which makes that call a declared run. */
export function isCalledJob({ releaseOn }: Request, { isSaved }: Circumstances): boolean {
  return !isSaved && releaseOn !== 'never';
}

function readMember(service: Service, request: Request, { images, isFollowed, existing }: Circumstances): Member {
  const { name } = service;
  const shared = sharedOptions(service, request).filter(([option, text]) => text && !service.sets(option));
  const variablesOf = (
    options: Iterable<[OptionName, string]>,
    spell = (text: string): string => text,
  ): [string, string][] => [...options].map(([option, text]) => [variableOf(option), spell(text)]);
  const env = { ...service.env, ...Object.fromEntries(variablesOf(shared, plain)) };
  const written = readSettings({ name: [name] }, env);
  const given = { ...written, settings: withKubexitMeaning(written, env) };
  const { settings } = given;
  const isSet = (option: OptionName): boolean => service.sets(option) || shared.some(([other]) => other === option);
  // With no death dependency, a delay follows the end of the keystones, and so calls for no wrapper by itself.
  const asks = OPTION_NAMES.filter((option) => isSet(option) && option !== 'stop-delay');
  const stays = existing.staying.has(name) || (service.sets('release-on') && settings['release-on'] === 'never');
  const isReleasable = !isFollowed && request.releaseOn !== 'never' && !stays;
  const image = images.get(name);
  return {
    name,
    role: roleOf(service, request, isReleasable),
    isManaged: false,
    env,
    given,
    asks,
    isSet,
    service,
    image: typeof image === 'string' ? undefined : image,
    variables: Object.fromEntries(variablesOf([...shared, ...service.extension.options])),
    steps: settings['birth-deps'].flatMap((one) =>
      one.kind === 'peer' && one.condition === 'succeeded' ? one.name : [],
    ),
  };
}

/** The project's settings that are options of this service's wrapper. */
function sharedOptions(service: Service, { settings, keystones, sidecars }: Request): [OptionName, string][] {
  const textOf = (items: readonly string[], applies: boolean): string => (applies ? literal(items.join(',')) : '');
  return [
    ['birth-timeout', textOf(settings['birth-timeout'], true)],
    ['preset', textOf(settings.preset, keystones.includes(service))],
    ['hold-timeout', textOf(settings['hold-timeout'], sidecars.includes(service))],
  ];
}

/** Compose orders the start, so a wrapper needs a helper's role only where it has to release the helper. */
function roleOf(service: Service, { keystones, sidecars }: Request, isReleasable: boolean): Role | undefined {
  if (keystones.includes(service)) return 'keystone';
  if (!isReleasable) return undefined;
  return sidecars.includes(service) ? 'sidecar' : 'unlisted';
}
