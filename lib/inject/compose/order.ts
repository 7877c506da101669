// Two things order a start: compose starts a container by depends_on, and then its wrapper starts the child.
import { findCycle, reachableFrom } from '../../config/cycles.js';
import { peerNames } from '../../config/dependencies.js';
import { findGroupProblem } from '../../config/group.js';
import { checkAwaitedEnds } from './ends.js';
import type { Edge } from './model.js';
import { healthTest } from './readiness.js';
import type { Service } from './service.js';
import type { PlannedWrapper, ProjectFacts } from './wrap-options.js';

/** The edges to add, by service and then by the service that it depends on. */
export type AddedEdges = Map<string, Record<string, Edge>>;

/** Refuses an order that would deadlock. Otherwise each service gets an edge to those that its wrapper waits for. */
export function planOrder(wrappers: readonly PlannedWrapper[], facts: ProjectFacts): AddedEdges {
  const { request, imageOf } = facts;
  refuseDeadlock(wrappers, facts);
  checkAwaitedEnds(wrappers, facts);
  const graph = new Map(request.all.map(({ name, edges }) => [name, [...edges.keys()]]));
  refuseEarlyRelease(wrappers, facts, graph);

  const added: AddedEdges = new Map();
  for (const { service, config } of wrappers) {
    const awaited = peerNames(config.policy.birth);
    const optional = request.keystones.includes(service) ? request.optionalSidecars : [];
    const edges = service.edgesToSteps;
    // Docker's checks run while the wrapper waits, and could call the service unhealthy before its child has begun.
    const isChecked = request.all.some((other) => other.edges.get(service.name)?.condition === 'service_healthy');
    for (const peer of request.wrapped.filter((other) => awaited.includes(other.name) || optional.includes(other))) {
      if (service.edges.has(peer.name)) continue;
      if (reachableFrom(graph, [peer.name]).has(service.name)) {
        explainReversal(service, peer, wrappers, facts);
        continue;
      }
      const awaitsReady = config.policy.birth.some(({ label }) => label === `${peer.name}:ready`);
      const composeWaits = optional.includes(peer) || (isChecked && awaitsReady);
      const condition = composeWaits && healthTest(peer, imageOf(peer)) ? 'service_healthy' : 'service_started';
      edges[peer.name] = service.isAlwaysWith(peer) ? { condition } : { condition, required: false };
      graph.get(service.name)?.push(peer.name);
    }
    added.set(service.name, edges);
  }
  return added;
}

function refuseDeadlock(wrappers: readonly PlannedWrapper[], { request }: ProjectFacts): void {
  const policies = new Map(wrappers.map(({ service, config }) => [service.name, config.policy]));
  const problem = findGroupProblem(policies);
  if (problem) request.all.find(({ name }) => name === problem.name)?.refuse(`${problem.option}: ${problem.message}`);

  // A name alone stands for the start of the child.
  const containerOf = (name: string): string => `${name}/container`;
  const waitsFor = new Map<string, string[]>();
  for (const { name, edges } of request.all) {
    const before = [...edges].map(([peer, { condition }]) =>
      condition === 'service_started' ? containerOf(peer) : peer,
    );
    waitsFor.set(containerOf(name), before);
    waitsFor.set(name, [containerOf(name), ...peerNames(policies.get(name)?.birth ?? [])]);
  }
  const cycle = findCycle(waitsFor);
  if (!cycle) return;
  const names = [...new Set(cycle.map((step) => step.split('/')[0] ?? ''))];
  const members = request.all.filter(({ name }) => names.includes(name));
  const waiter = members.find((member) => request.sidecars.includes(member)) ?? members[0];
  const next = names[(names.indexOf(waiter?.name ?? '') + 1) % names.length] ?? '';
  waiter?.refuse(
    `by depends_on and the roles, these wait for each other, so none would start: ${[...names, names[0]].join(' -> ')}; ${fixFor(waiter, next, request.keystones)}`,
  );
}

function fixFor(waiter: Service, awaited: string, keystones: readonly Service[]): string {
  return keystones.some(({ name }) => name === awaited)
    ? `take ${waiter.name} out of the sidecars, or drop that depends_on`
    : `list ${awaited} among the sidecars before ${waiter.name}, or give --skip ${awaited}`;
}

/** A report that compose starts when the tests are done would find the job over, and exit 0 without having run. */
function refuseEarlyRelease(
  wrappers: readonly PlannedWrapper[],
  { request }: ProjectFacts,
  graph: ReadonlyMap<string, readonly string[]>,
): void {
  for (const { service, config } of wrappers) {
    if (config.policy.role !== 'unlisted' || config.settings['release-on'] === 'never') continue;
    const reachable = reachableFrom(graph, [service.name]);
    const before = request.all.filter(({ name }) => reachable.has(name));
    const hasEnded = ({ name }: Service): boolean =>
      before.some(({ edges }) => edges.get(name)?.condition === 'service_completed_successfully');
    if (!request.keystones.every(hasEnded)) continue;
    service.refuse(
      `it starts when the keystones have ended, so it would be released before it ran: make it a keystone too, or give --skip ${service.name}`,
    );
  }
}

/** The wrapper of `service` waits for `peer`, whose container compose starts only after that of `service`. */
function explainReversal(
  service: Service,
  peer: Service,
  wrappers: readonly PlannedWrapper[],
  facts: ProjectFacts,
): void {
  const { keystones, optionalSidecars } = facts.request;
  if (optionalSidecars.includes(peer)) return;
  const isProbed = wrappers.some((wrapper) => wrapper.service === peer && 'EPITAPH_READY' in wrapper.environment);
  const clash = `depends on ${service.name}, which by the roles waits for it`;
  // As with a broker and its coordinator: the broker is never ready without it.
  if (isProbed && !keystones.includes(service)) peer.refuse(`it ${clash}: ${fixFor(peer, service.name, keystones)}`);
  facts.warn(
    `${peer.name} ${clash}. So ${peer.name} has to become ready alone, compose stops it first, and \`compose run ${service.name}\` does not start it: drop that depends_on if you can`,
  );
}
