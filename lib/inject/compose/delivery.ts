// How containers get the executable, and a graveyard that every user may write to.
import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { UsageError } from '../../log/errors.js';
import type { Host } from '../../process/host.js';
import { PARTS_DIRECTORY } from '../../process/init/payload.js';
import { imageNameOf } from './images.js';
import type { Circumstances, Member } from './member.js';
import { compact, COMPLETED, hasVariable, literal } from './model.js';
import type { Request } from './request.js';

/** This service runs first, as root. It opens the graveyard to every user, and begins a new run in it. */
export const SETUP = 'epitaph-setup';
export const COPY = 'epitaph-copy';
/** Compose runs this one only if it starts a service that could come after the job, and so tells that service that it belongs to the job. */
export const DECLARE = 'epitaph-declare';
export const GRAVEYARD = { volume: 'epitaph-graveyard', path: '/graveyard' };
export const TOOLS = { volume: 'epitaph-executable', path: '/.epitaph' };
/** With `init: true`, Docker runs this file in front of the container's command, and a mount replaces it. */
const DOCKER_INIT = '/sbin/docker-init';
const PULL_POLICIES: Record<string, string> = { Always: 'always', IfNotPresent: 'missing', Never: 'never' };

export interface Delivery {
  /** Inside the containers. */
  executable: string;
  /** For each wrapped service. */
  mounts: unknown[];
  /** What the services that we add have in common. */
  ownKeys: object;
  /** Those of them that come before every wrapper. */
  services: Record<string, object>;
  volumes: Record<string, object>;
}

export function ownExecutable(host: Host): Circumstances['own'] {
  if (host.form === 'npm') return undefined;
  const path = realpathSync(host.path);
  const parts = join(dirname(path), PARTS_DIRECTORY);
  return { path, parts: existsSync(parts) ? parts : undefined };
}

/** Whether the wrapper can take the place of Docker's init, so that the command stays Docker's business. */
export function replacesInit({ service }: Member, request: Request, circumstances: Circumstances): boolean {
  // Docker starts no init in the pids of the host or of another container, and says nothing of it.
  return hasInitMount(request, circumstances) && service.written.pid === undefined;
}

function hasInitMount({ image, settings }: Request, { engine, isSaved }: Circumstances): boolean {
  // A fresh plan has no command to go stale, so it spares itself the step that a file out of a volume takes.
  return (
    !engine.isPodman && settings.executable.length === 0 && (image === undefined || (isSaved && engine.hasSubpaths))
  );
}

export function planDelivery(
  wrapped: readonly Member[],
  members: readonly Member[],
  request: Request,
  circumstances: Circumstances,
  runId: string | undefined,
): Delivery {
  refuseClashes(wrapped, request);
  const { image, settings } = request;
  const [inImages] = settings.executable;
  const executable = inImages ?? `${TOOLS.path}/epitaph`;
  const graveyard = `${GRAVEYARD.volume}:${GRAVEYARD.path}`;
  const install = [
    'install',
    `--graveyard=${GRAVEYARD.path}`,
    runId === undefined ? '--new-run' : `--new-run=${runId}`,
  ];
  const hasInit = hasInitMount(request, circumstances);
  // Unattached, or `up --exit-code-from` would take its end for a reason to stop everything.
  const oneShot = { user: '0', network_mode: 'none', attach: false, healthcheck: { disable: true } };
  // On an engine that ignores the mount, PID 1 is not epitaph. Then this fails, and no service runs unwrapped.
  const setup = hasInit
    ? { init: true, entrypoint: ['/proc/1/exe', ...install] }
    : { entrypoint: [literal(executable), ...install] };
  if (!image || inImages) {
    const binds = inImages ? [] : bindMounts(circumstances.own, hasInit ? [DOCKER_INIT, executable] : [executable]);
    const mounts = [graveyard, ...binds];
    const ownKeys = {
      ...borrowImage(inImages ? wrapped : members, request, circumstances),
      ...oneShot,
      volumes: mounts,
    };
    return {
      executable,
      mounts,
      ownKeys,
      services: { [SETUP]: { ...ownKeys, ...setup } },
      volumes: { [GRAVEYARD.volume]: {} },
    };
  }

  const tools = `${TOOLS.volume}:${TOOLS.path}`;
  const asInit = {
    type: 'volume',
    source: TOOLS.volume,
    target: DOCKER_INIT,
    read_only: true,
    volume: { subpath: 'epitaph', nocopy: true },
  };
  const mounts = [graveyard, `${tools}:ro`, ...(hasInit ? [asInit] : [])];
  const ownKeys = {
    image,
    pull_policy: PULL_POLICIES[settings['image-pull-policy'][0] ?? ''],
    ...oneShot,
    volumes: mounts,
  };
  const copy = { ...ownKeys, volumes: [graveyard, tools] };
  const afterCopy = { depends_on: { [COPY]: { condition: COMPLETED } } };
  const services: Delivery['services'] = hasInit
    ? { [COPY]: { ...copy, command: ['install', TOOLS.path] }, [SETUP]: { ...ownKeys, ...setup, ...afterCopy } }
    : { [SETUP]: { ...copy, command: install.toSpliced(1, 0, TOOLS.path) } };
  return { executable, mounts, ownKeys, services, volumes: { [GRAVEYARD.volume]: {}, [TOOLS.volume]: {} } };
}

function refuseClashes(wrapped: readonly Member[], { project }: Request): void {
  if (GRAVEYARD.volume in (project.resolved.volumes ?? {})) {
    throw new UsageError(`${project.label}: epitaph needs the name of the volume ${GRAVEYARD.volume}: rename yours`);
  }
  for (const { name, service } of wrapped) {
    const { volumes = [], tmpfs = [] } = service.resolved;
    const targets = [
      ...volumes.map(({ target = '' }) => target),
      ...[tmpfs].flat().map((text) => text.split(':')[0] ?? ''),
    ];
    const taken = targets.find((target) =>
      [GRAVEYARD.path, TOOLS.path, DOCKER_INIT].includes(posix.resolve('/', target)),
    );
    if (taken) service.refuse(`its wrapper needs a mount at ${taken}: remove yours, or give --skip ${name}`);
  }
}

function bindMounts(own: Circumstances['own'], targets: readonly string[]): object[] {
  if (!own)
    throw new UsageError('the npm form has no executable to mount: give --image, or use `dist/epitaph` instead');
  // Docker would otherwise make a directory in the place of a file that has moved.
  const bind = (source: string, target: string): object => ({
    type: 'bind',
    source: literal(source),
    target,
    read_only: true,
    bind: { create_host_path: false },
  });
  return targets.flatMap((target) => [
    bind(own.path, target),
    ...(own.parts ? [bind(own.parts, posix.join(posix.dirname(target), PARTS_DIRECTORY))] : []),
  ]);
}

/** The executable runs in any image, so none need be pulled for it. Best is one that every `up` needs anyway. */
function borrowImage(members: readonly Member[], request: Request, { isSaved }: Circumstances): object | undefined {
  // Compose fills in build arguments even when it is told not to, and puts the project's directory before `${SOURCE}`.
  const canRepeatBuild = ({ service: { written } }: Member): boolean =>
    !written.build?.args && !hasVariable(written.build?.context);
  const cost = (member: Member): number =>
    (!isSaved && !member.image ? 16 : 0) +
    (canRepeatBuild(member) ? 0 : 8) +
    (member.service.resolved.build ? 4 : 0) +
    (member.service.resolved.profiles?.length ? 2 : 0) +
    (hasVariable(member.service.written.image) ? 1 : 0);
  const [lender] = members.toSorted((a, b) => cost(a) - cost(b));
  if (!lender) return undefined;
  const { service } = lender;
  const { build, platform, pull_policy } = service.written;
  const image = service.copy('image', (model) => model.image);
  if (!build) return compact({ image, platform, pull_policy });
  if (isSaved && canRepeatBuild(lender)) return compact({ build: { ...build, tags: undefined }, platform });
  const built = isSaved ? `\${COMPOSE_PROJECT_NAME}-${lender.name}` : imageNameOf(service, request.project);
  return compact({ image: image ?? built, platform, pull_policy: 'never' });
}
