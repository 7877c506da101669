// Plans how containers get the executable and the graveyard, and how the wrapper gets in front of each command.
import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { UsageError } from '../../log/errors.js';
import { mayNeedPid1 } from '../../plan/wrapping.js';
import type { Host } from '../../process/host.js';
import { PARTS_DIRECTORY } from '../../process/init/payload.js';
import { joinWords } from '../../values/words.js';
import { imageNameOf } from './docker.js';
import { compact, COMPLETED, escapeDollars, hasVariable, type ServiceModel, type Words } from './project.js';
import type { ProjectRequest } from './request.js';
import type { PlanContext, ServiceUnit } from './unit.js';

/**
 * This added service runs first, as root. It makes the graveyard writable for every user, and begins a new run in it.
 */
export const SETUP_SERVICE = 'epitaph-setup';
/** Copies the executable out of the epitaph image, if the set-up service itself has to mount it as its init. */
export const COPY_SERVICE = 'epitaph-copy';
/**
 * Compose may start a service with no role after the job has ended. Such a service depends on this added one, which
 * marks the run as declared, so that its wrapper counts the keystones' earlier end and exits 0.
 */
export const DECLARE_SERVICE = 'epitaph-declare';
export const GRAVEYARD_MOUNT = { volume: 'epitaph-graveyard', path: '/graveyard' };
export const EXECUTABLE_MOUNT = { volume: 'epitaph-executable', path: '/.epitaph' };
/** With `init: true`, Docker runs this file in front of the container's command, and a mount replaces it. */
const DOCKER_INIT = '/sbin/docker-init';
const PULL_POLICIES: Record<string, string> = { Always: 'always', IfNotPresent: 'missing', Never: 'never' };

export interface Delivery {
  /** The path of the executable inside the containers. */
  executable: string;
  /** The mounts that every wrapped service gets. */
  mounts: unknown[];
  /** The keys that all added services share. */
  commonKeys: object;
  /** The added services that run before every wrapper. */
  services: Record<string, object>;
  /** The named volumes to declare. */
  volumes: Record<string, object>;
}

export function ownExecutable(host: Host): PlanContext['own'] {
  if (host.form === 'npm') return undefined;
  const path = realpathSync(host.path);
  const parts = join(dirname(path), PARTS_DIRECTORY);
  return { path, parts: existsSync(parts) ? parts : undefined };
}

/** Whether the wrapper can take the place of Docker's init, so that the override need not repeat the command. */
export function replacesInit({ service }: ServiceUnit, request: ProjectRequest, context: PlanContext): boolean {
  // Docker silently starts no init in the PID namespace of the host or of another container.
  return hasInitMount(request, context) && service.written.pid === undefined;
}

function hasInitMount({ image, settings }: ProjectRequest, { engine, isSaved }: PlanContext): boolean {
  // Mounting a file out of a volume takes one more service. A plan that is not saved skips that, since its commands
  // cannot go stale.
  return (
    !engine.isPodman && settings.executable.length === 0 && (image === undefined || (isSaved && engine.hasSubpaths))
  );
}

export function planDelivery(
  wrapped: readonly ServiceUnit[],
  units: readonly ServiceUnit[],
  request: ProjectRequest,
  context: PlanContext,
  runId: string | undefined,
): Delivery {
  refuseClashes(wrapped, request);
  const { image, settings } = request;
  const [pathInImages] = settings.executable;
  const executable = pathInImages ?? `${EXECUTABLE_MOUNT.path}/epitaph`;
  const graveyard = `${GRAVEYARD_MOUNT.volume}:${GRAVEYARD_MOUNT.path}`;
  const install = [
    'install',
    `--graveyard=${GRAVEYARD_MOUNT.path}`,
    runId === undefined ? '--new-run' : `--new-run=${runId}`,
  ];
  const hasInit = hasInitMount(request, context);
  // If `up --exit-code-from` were attached to an added service, it would stop everything when that service exits.
  const oneShot = { user: '0', network_mode: 'none', attach: false, healthcheck: { disable: true } };
  // If the engine ignores the mount, PID 1 is not epitaph. The set-up then fails, so no service runs unwrapped.
  const setup = hasInit
    ? { init: true, entrypoint: ['/proc/1/exe', ...install] }
    : { entrypoint: [escapeDollars(executable), ...install] };
  if (!image || pathInImages) {
    const binds = pathInImages ? [] : bindMounts(context.own, hasInit ? [DOCKER_INIT, executable] : [executable]);
    const mounts = [graveyard, ...binds];
    const commonKeys = {
      ...borrowImage(pathInImages ? wrapped : units, request, context),
      ...oneShot,
      volumes: mounts,
    };
    return {
      executable,
      mounts,
      commonKeys,
      services: { [SETUP_SERVICE]: { ...commonKeys, ...setup } },
      volumes: { [GRAVEYARD_MOUNT.volume]: {} },
    };
  }

  const executableVolume = `${EXECUTABLE_MOUNT.volume}:${EXECUTABLE_MOUNT.path}`;
  const asInit = {
    type: 'volume',
    source: EXECUTABLE_MOUNT.volume,
    target: DOCKER_INIT,
    read_only: true,
    volume: { subpath: 'epitaph', nocopy: true },
  };
  const mounts = [graveyard, `${executableVolume}:ro`, ...(hasInit ? [asInit] : [])];
  const commonKeys = {
    image,
    pull_policy: PULL_POLICIES[settings['image-pull-policy'][0] ?? ''],
    ...oneShot,
    volumes: mounts,
  };
  const copy = { ...commonKeys, volumes: [graveyard, executableVolume] };
  const afterCopy = { depends_on: { [COPY_SERVICE]: { condition: COMPLETED } } };
  const services: Delivery['services'] = hasInit
    ? {
        [COPY_SERVICE]: { ...copy, command: ['install', EXECUTABLE_MOUNT.path] },
        [SETUP_SERVICE]: { ...commonKeys, ...setup, ...afterCopy },
      }
    : { [SETUP_SERVICE]: { ...copy, command: install.toSpliced(1, 0, EXECUTABLE_MOUNT.path) } };
  return {
    executable,
    mounts,
    commonKeys,
    services,
    volumes: { [GRAVEYARD_MOUNT.volume]: {}, [EXECUTABLE_MOUNT.volume]: {} },
  };
}

function refuseClashes(wrapped: readonly ServiceUnit[], { project }: ProjectRequest): void {
  if (GRAVEYARD_MOUNT.volume in (project.resolved.volumes ?? {})) {
    throw new UsageError(
      `${project.label}: epitaph needs the name of the volume ${GRAVEYARD_MOUNT.volume}: rename yours`,
    );
  }
  for (const { name, service } of wrapped) {
    const { volumes = [], tmpfs = [] } = service.resolved;
    const targets = [
      ...volumes.map(({ target = '' }) => target),
      ...[tmpfs].flat().map((text) => text.split(':')[0] ?? ''),
    ];
    const taken = targets.find((target) =>
      [GRAVEYARD_MOUNT.path, EXECUTABLE_MOUNT.path, DOCKER_INIT].includes(posix.resolve('/', target)),
    );
    if (taken) service.refuse(`its wrapper needs a mount at ${taken}: remove yours, or give --skip ${name}`);
  }
}

function bindMounts(own: PlanContext['own'], targets: readonly string[]): object[] {
  if (!own)
    throw new UsageError('the npm package has no executable to mount: give --image, or use `dist/epitaph` instead');
  // Without `create_host_path: false`, Docker would create a directory if the executable had been moved.
  const bind = (source: string, target: string): object => ({
    type: 'bind',
    source: escapeDollars(source),
    target,
    read_only: true,
    bind: { create_host_path: false },
  });
  return targets.flatMap((target) => [
    bind(own.path, target),
    ...(own.parts ? [bind(own.parts, posix.join(posix.dirname(target), PARTS_DIRECTORY))] : []),
  ]);
}

/**
 * Chooses a service's image for the added services. The executable runs in any image, so the best is one that every
 * `up` needs anyway.
 */
function borrowImage(
  units: readonly ServiceUnit[],
  request: ProjectRequest,
  { isSaved }: PlanContext,
): object | undefined {
  // Even with --no-interpolate, compose fills in build arguments, and puts the project's directory before a context
  // like `${SOURCE}`.
  const canRepeatBuild = ({ service: { written } }: ServiceUnit): boolean =>
    !written.build?.args && !hasVariable(written.build?.context);
  const cost = (unit: ServiceUnit): number =>
    (!isSaved && !unit.image ? 16 : 0) +
    (canRepeatBuild(unit) ? 0 : 8) +
    (unit.service.resolved.build ? 4 : 0) +
    (unit.service.resolved.profiles?.length ? 2 : 0) +
    (hasVariable(unit.service.written.image) ? 1 : 0);
  const [lender] = units.toSorted((a, b) => cost(a) - cost(b));
  if (!lender) return undefined;
  const { service } = lender;
  const { build, platform, pull_policy } = service.written;
  const image = service.copy('image', (model) => model.image);
  if (!build) return compact({ image, platform, pull_policy });
  if (isSaved && canRepeatBuild(lender)) return compact({ build: { ...build, tags: undefined }, platform });
  const built = isSaved ? `\${COMPOSE_PROJECT_NAME}-${lender.name}` : imageNameOf(service, request.project);
  return compact({ image: image ?? built, platform, pull_policy: 'never' });
}

/** Whether the service's program may be an init that has to be PID 1. */
export function hasOwnInit({ service: { resolved }, image }: ServiceUnit): boolean {
  const words = [resolved.entrypoint ?? image?.entrypoint ?? [], resolved.command ?? image?.cmd ?? []].flat();
  return mayNeedPid1(words.find(Boolean) ?? '');
}

/**
 * Puts the wrapper in front of the entry point, where it cannot replace Docker's init. Setting `entrypoint` drops the
 * image's ENTRYPOINT and CMD, so both are repeated, each under its own key. `compose run app sh` then still replaces
 * only the CMD. `given` comes from --command.
 */
export function wrapEntrypoint(
  { name, service }: ServiceUnit,
  given: string[] | undefined,
  executable: string,
  { images, isSaved, warn }: PlanContext,
): Pick<ServiceModel, 'entrypoint' | 'command'> {
  const { written, resolved } = service;
  const image = images.get(name) ?? 'it was not looked for';
  const own = resolved.entrypoint ? [resolved.entrypoint].flat() : undefined;
  const [firstWord = ''] = own ?? given ?? (typeof image === 'string' ? [] : image.entrypoint);
  if (posix.basename(firstWord) === 'epitaph') return {};
  // `epitaph compose` has fetched the image of every service that it starts. If compose starts this service anyway, the
  // service must fail and not run unwrapped.
  if (!isSaved && typeof image === 'string' && !own?.length)
    return { entrypoint: ['/epitaph-could-not-read-this-image'] };
  const fromImage = (key: 'entrypoint' | 'cmd'): string[] => {
    if (isSaved && resolved.build) {
      service.refuse(
        "the override would have to repeat its image's command, which goes stale when the image is built again: use `epitaph compose`, or give the service an entrypoint",
      );
    }
    if (typeof image === 'string') return service.refuse(`its command is in its image, and ${image}`);
    if (hasVariable(written.image)) warn('the image has a variable: run inject again when its value changes', name);
    return image[key].map(escapeDollars);
  };
  const words = own ?? given?.map(escapeDollars) ?? fromImage('entrypoint');

  // Docker also uses the image's CMD when the command is empty or the entrypoint is empty.
  const usesCmd = !resolved.command?.length && !own?.length && (own !== undefined || !given);
  const command = usesCmd ? fromImage('cmd') : [];
  if (usesCmd && hasVariable(written.command)) {
    service.refuse(
      "its command is a variable that is empty now, and the override would put its image's in its place: use `epitaph compose`",
    );
  }
  if (!words[0] && !resolved.command?.length && command.length === 0) {
    service.refuse(`neither it nor its image has a command: give it one, or give --skip ${name}`);
  }

  const wrapper = [escapeDollars(executable), '--'];
  const original: Words = hasVariable(written.entrypoint)
    ? (service.copy('entrypoint', (model) => model.entrypoint) ?? [])
    : words;
  // `[""]` means that there is no entry point.
  const rest = original.length === 1 && original[0] === '' ? [] : original;
  return {
    entrypoint: typeof rest === 'string' ? `${joinWords(wrapper)} ${rest}` : [...wrapper, ...rest],
    command: command.length > 0 ? command : undefined,
  };
}
