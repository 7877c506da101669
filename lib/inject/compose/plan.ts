import { wrapCommand } from './command.js';
import { type OwnExecutable, planDelivery, SETUP } from './delivery.js';
import type { Image, Images } from './images.js';
import { compact, type Edge, type Project } from './model.js';
import { planOrder } from './order.js';
import type { Request } from './request.js';
import { deriveReleaseOn } from './restarts.js';
import type { Service, Warn } from './service.js';
import { PlannedWrapper, type ProjectFacts } from './wrap-options.js';

const LEAST_MEMORY_MIB = 64;

export interface Override {
  services: Record<string, object>;
  volumes: Record<string, object>;
}

/** Pure. Throws a `UsageError` at the first thing that would not work. */
export function planOverride(
  project: Project,
  request: Request,
  images: Images,
  own: OwnExecutable | undefined,
  warn: Warn,
): Override {
  const imageOf = ({ name }: Service): Image | undefined => {
    const image = images.get(name);
    return typeof image === 'string' ? undefined : image;
  };
  const facts: ProjectFacts = { request, releaseOn: deriveReleaseOn(request, warn), imageOf, warn };
  const delivery = planDelivery(project, request, own, warn);
  const wrappers = request.wrapped.map((service) => new PlannedWrapper(service, facts));
  const added = planOrder(wrappers, facts);

  const services = wrappers.map(({ service, environment, keys }) => {
    const { name } = service;
    const image = images.get(name) ?? 'it was not looked for';
    const command = wrapCommand(service, image, request.settings.commands.get(name), delivery.executable, warn);
    if (typeof image === 'string') warn(`${name} goes without its image's STOPSIGNAL and HEALTHCHECK, since ${image}`);
    warnOfMemory(service, warn);

    const edges = added.get(name) ?? {};
    // Compose takes half a second over each edge that it waits on, so only the first services get this one.
    const followsAnother = [...service.edges, ...Object.entries(edges)].some(
      ([peer, { required }]) => required !== false && added.has(peer),
    );
    const setup: Record<string, Edge> = followsAnother
      ? {}
      : { [SETUP]: { condition: 'service_completed_successfully' } };
    const depends_on = compact({ ...setup, ...edges });
    return [name, { ...command, environment, volumes: delivery.mounts, depends_on, ...keys }] as const;
  });
  warnOfAbsentKeystones(facts);
  return { services: Object.fromEntries([[SETUP, delivery.setup], ...services]), volumes: delivery.volumes };
}

function warnOfMemory({ name, resolved }: Service, warn: Warn): void {
  const mebibytes = Number(resolved.mem_limit ?? resolved.deploy?.resources?.limits?.memory) / 2 ** 20;
  if (!(mebibytes > 0 && mebibytes < LEAST_MEMORY_MIB)) return;
  warn(`${name} is limited to ${Math.round(mebibytes)} MiB, and its wrapper counts against that: add 32 MiB`);
}

function warnOfAbsentKeystones({ request: { keystones, wrapped }, releaseOn, warn }: ProjectFacts): void {
  const optional = keystones.find((keystone) => wrapped.some((other) => !other.isAlwaysWith(keystone)));
  if (!optional || releaseOn === 'never') return;
  warn(`the helpers leave when all keystones have ended, so \`up\` returns only with the profile of ${optional.name}`);
}
