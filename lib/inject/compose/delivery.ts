// How containers get the executable, and a graveyard that every user may write to.
import { UsageError } from '../../log/errors.js';
import { PARTS_DIRECTORY } from '../../process/init/payload.js';
import { compact, hasVariable, literal, type Project } from './model.js';
import type { Request } from './request.js';
import type { Service, Warn } from './service.js';

/** A new volume is root's, so this service runs first, as root, and opens the graveyard to all. */
export const SETUP = 'epitaph-setup';
const GRAVEYARD = { volume: 'epitaph-graveyard', path: '/graveyard' };
const TOOLS = { volume: 'epitaph-executable', path: '/.epitaph' };
const PULL_POLICIES: Record<string, string> = { Always: 'always', IfNotPresent: 'missing', Never: 'never' };

/** The running executable. The npm form has none. */
export interface OwnExecutable {
  path: string;
  /** Of the unpacked form. */
  parts?: string | undefined;
}

export interface Delivery {
  /** Inside the containers. */
  executable: string;
  /** For each wrapped service. */
  mounts: unknown[];
  setup: object;
  volumes: Record<string, object>;
}

export function planDelivery(project: Project, request: Request, own: OwnExecutable | undefined, warn: Warn): Delivery {
  const { image } = request;
  const {
    executable: [inImages],
    'image-pull-policy': [pullPolicy = ''],
  } = request.settings;
  request.all.find(({ name }) => name === SETUP)?.refuse('this is what inject printed: leave that file out');
  if (GRAVEYARD.volume in (project.resolved.volumes ?? {})) {
    throw new UsageError(`${project.label}: inject needs the name of the volume ${GRAVEYARD.volume}: rename yours`);
  }
  for (const service of request.wrapped) {
    const taken = service.resolved.volumes?.find(({ target }) => target === GRAVEYARD.path || target === TOOLS.path);
    if (taken)
      service.refuse(`inject mounts a volume at ${taken.target}: remove yours, or give --skip ${service.name}`);
  }

  const graveyard = `${GRAVEYARD.volume}:${GRAVEYARD.path}`;
  const executable = inImages ?? `${TOOLS.path}/epitaph`;
  const install = ['install', '--graveyard', GRAVEYARD.path];
  // Unattached, or `up --exit-code-from` would take its end for a reason to stop everything.
  const oneShot = { user: '0', network_mode: 'none', attach: false };
  if (image && !inImages) {
    const tools = `${TOOLS.volume}:${TOOLS.path}`;
    const source = { image, pull_policy: PULL_POLICIES[pullPolicy] };
    return {
      executable,
      mounts: [graveyard, `${tools}:ro`],
      setup: { ...source, command: [...install, TOOLS.path], ...oneShot, volumes: [graveyard, tools] },
      volumes: { [GRAVEYARD.volume]: {}, [TOOLS.volume]: {} },
    };
  }
  const mounts = [graveyard, ...(inImages ? [] : bindMounts(own, executable))];
  const entrypoint = [literal(executable), ...install];
  return {
    executable,
    mounts,
    setup: { ...borrowImage(request, warn), entrypoint, ...oneShot, healthcheck: { disable: true }, volumes: mounts },
    volumes: { [GRAVEYARD.volume]: {} },
  };
}

function bindMounts(own: OwnExecutable | undefined, target: string): object[] {
  if (!own) {
    throw new UsageError('the npm form has no executable to mount: give --image, or run `dist/epitaph inject` instead');
  }
  // Docker would otherwise make a directory in the place of a file that has moved.
  const bind = (source: string, target: string): object => ({
    type: 'bind',
    source: literal(source),
    target,
    read_only: true,
    bind: { create_host_path: false },
  });
  return [bind(own.path, target), ...(own.parts ? [bind(own.parts, `${TOOLS.path}/${PARTS_DIRECTORY}`)] : [])];
}

/** The executable runs in any image, so none need be pulled for it. Best is one that every `up` needs anyway. */
function borrowImage({ sidecars, keystones, wrapped }: Request, warn: Warn): object | undefined {
  const cost = ({ written, resolved }: Service): number =>
    (hasVariable(written.build?.context) ? 8 : 0) +
    (resolved.build ? 4 : 0) +
    (resolved.profiles?.length ? 2 : 0) +
    (hasVariable(written.image) ? 1 : 0);
  const [lender] = [...sidecars, ...keystones, ...wrapped].sort((a, b) => cost(a) - cost(b));
  if (!lender) return undefined;
  const { build, platform, pull_policy } = lender.written;
  // Compose has put the project's directory before `${SOURCE}`, as if that could only be a relative path.
  if (hasVariable(build?.context)) {
    warn(
      `${SETUP} is built like ${lender.name}, whose context has a variable: unless that is a relative path, give --image`,
    );
  }
  if (build) return compact({ build: { ...build, tags: undefined }, platform });
  return compact({ image: lender.copy('image', (model) => model.image), platform, pull_policy });
}
