// Turns roles and dependencies into depends_on edges. Compose is better placed to order the start than a wrapper is: it
// knows which containers it has just started, and whether it was given --no-deps.
import { awaitsEnd, findCycle, peerNames, reachableFrom } from '../../config/dependencies.js';
import { COMPLETED, type Edge, hasVariable, restartPolicy } from './project.js';
import type { ProjectRequest } from './request.js';
import { type Healthcheck, isComposeCommandJob, type PlanContext, readHealthcheck, type ServiceUnit } from './unit.js';

/** If Docker runs a healthcheck less often than this, a gate lets the other services start sooner. */
const SLOW_HEALTHCHECK_MS = 5000;

/**
 * A gate is an added service that exits 0 once a sidecar's wrapper is ready. Compose cannot see that readiness in any
 * other way.
 */
export function gateOf(sidecar: string): string {
  return `epitaph-wait-${sidecar}`;
}

export class StartOrder {
  /** The edges to add, by service and then by the service that it depends on. */
  readonly added = new Map<string, Record<string, Edge>>();
  /** The sidecars that have a gate, each with the services that wait for that gate. */
  readonly gated = new Map<ServiceUnit, ServiceUnit[]>();
  /** All edges, from the file and from `added`. */
  private readonly edges = new Map<string, Map<string, Edge>>();

  /** `mayWrap` says whether it is safe to give a service a wrapper that the user did not ask for. */
  constructor(
    private readonly units: readonly ServiceUnit[],
    private readonly request: ProjectRequest,
    private readonly context: PlanContext,
    private readonly mayWrap: (unit: ServiceUnit) => boolean,
  ) {
    for (const { name, edges } of request.all) this.edges.set(name, new Map(edges));
    for (const unit of units) this.addPrerequisites(unit);
    this.refuseDeadlock();
    for (const unit of units) this.addBirthDeps(unit);
    this.addRoles();
    for (const unit of units) this.addDeathDeps(unit);
  }

  /** Returns these services and everything that they depend on, directly or not. */
  neededBy(...names: string[]): Set<string> {
    return reachableFrom(new Map([...this.edges].map(([name, edges]) => [name, [...edges.keys()]])), names);
  }

  /** Whether compose starts a service only when all of the keystones have succeeded. */
  comesAfterKeystones(name: string): boolean {
    const before = [...this.neededBy(name)];
    const hasEnded = (keystone: string): boolean =>
      before.some((other) => this.edges.get(other)?.get(keystone)?.condition === COMPLETED);
    return this.request.keystones.every((keystone) => hasEnded(keystone.name));
  }

  add(name: string, peer: string, edge: Edge): void {
    this.added.set(name, { ...this.added.get(name), [peer]: edge });
    this.edges.set(name, (this.edges.get(name) ?? new Map<string, Edge>()).set(peer, edge));
  }

  private unitsNamed(names: readonly string[]): ServiceUnit[] {
    return this.units.filter(({ name }) => names.includes(name));
  }

  private healthcheckOf(unit: ServiceUnit): Healthcheck | undefined {
    return readHealthcheck(unit, this.context.isSaved);
  }

  /** Turns each NAME:succeeded in birth-deps into an edge, and refuses those that compose could not follow. */
  private addPrerequisites(unit: ServiceUnit): void {
    const { service, prerequisites } = unit;
    for (const prerequisite of this.request.all.filter(
      ({ name }) => prerequisites.includes(name) && name !== unit.name,
    )) {
      const { name } = prerequisite;
      const refuse = (problem: string): never =>
        service.refuse(`birth-deps: it waits for ${name}:succeeded, but ${problem}`);
      const [wrapped] = this.unitsNamed([name]);
      if (!wrapped) refuse(`${name} is skipped: use depends_on with ${COMPLETED} instead`);
      if (!JSON.stringify(service.written).toLowerCase().includes(`${name.toLowerCase()}:succeeded`))
        refuse('through a variable, which compose would not follow: write it out');
      if (!service.isAlwaysWith(prerequisite))
        refuse(`the profile of ${name} may be off: give it those of ${unit.name}, or none`);
      if (prerequisite.replicas !== 1) refuse(`compose can follow only one container: give ${name} one replica`);
      if (restartPolicy(prerequisite).when === 'always' || wrapped?.given.settings.restart === 'always')
        refuse(`${name} is always restarted: give it restart: on-failure, or none`);
      if (this.request.sidecars.includes(prerequisite))
        refuse(`${name} is a sidecar, which runs until it is stopped: take that role away`);
      // If the edge were not required, compose would only warn of a failure.
      this.add(unit.name, name, { condition: COMPLETED, required: true });
    }
  }

  /** Refuses a cycle among the edges and the wrappers' own waits. */
  private refuseDeadlock(): void {
    // Each service has two nodes: NAME/container is the start of its container, and NAME is the start of its command,
    // which a wrapper may delay.
    const containerOf = (name: string): string => `${name}/container`;
    const waitsFor = new Map<string, string[]>();
    for (const [name, edges] of this.edges) {
      const before = [...edges].map(([peer, edge]) =>
        edge.condition === 'service_started' ? containerOf(peer) : peer,
      );
      waitsFor.set(containerOf(name), before);
      waitsFor.set(name, [containerOf(name), ...this.birthPeersOf(name).filter((peer) => peer !== name)]);
    }
    const names = [...new Set(findCycle(waitsFor)?.map((node) => node.split('/')[0] ?? ''))];
    this.request.all
      .find(({ name }) => name === names[0])
      ?.refuse(
        `by depends_on and birth-deps, these wait for each other, so none would start: ${[...names, names[0]].join(' -> ')}; remove one of those waits`,
      );
  }

  private birthPeersOf(name: string): string[] {
    return this.unitsNamed([name]).flatMap(({ given }) => peerNames(given.settings['birth-deps']));
  }

  /** The wrapper itself waits for its birth-deps. The edges only make `compose run` start those peers. */
  private addBirthDeps(unit: ServiceUnit): void {
    const { name, service, given } = unit;
    // Docker runs the service's healthcheck while the wrapper waits, and could call it unhealthy before its command has
    // started.
    const isChecked = [...this.edges.values()].some((edges) => edges.get(name)?.condition === 'service_healthy');
    for (const peer of this.unitsNamed(this.birthPeersOf(name))) {
      if (this.neededBy(peer.name).has(name)) continue;
      const check = peer.isSet('ready') ? undefined : this.healthcheckOf(peer);
      const awaitsReady = given.settings['birth-deps'].some(
        (dependency) => dependency.kind === 'peer' && dependency.name === peer.name && dependency.condition === 'ready',
      );
      const condition = check && awaitsReady && (isChecked || !check.probe) ? 'service_healthy' : 'service_started';
      this.require(unit, peer.name, condition, service.isAlwaysWith(peer.service));
    }
    const end = given.settings['birth-deps'].find(
      (dependency) => dependency.kind === 'peer' && awaitsEnd(dependency) && dependency.condition !== 'succeeded',
    );
    const isDeclared = unit.isSet('run-id') || isComposeCommandJob(this.request, this.context);
    if (end?.kind !== 'peer' || isDeclared) return;
    service.refuse(
      `birth-deps: its wrapper would miss ${end.label} if that came before its own start: wait for ${end.name}:succeeded, run the job with \`epitaph compose\`, or give every service a run-id that is new each time`,
    );
  }

  /** A helper's container has to start before the service in its death-deps, which could otherwise end unseen. */
  private addDeathDeps(helper: ServiceUnit): void {
    for (const served of this.unitsNamed(peerNames(helper.given.settings['death-deps']))) {
      if (this.neededBy(helper.name).has(served.name) || served.prerequisites.includes(helper.name)) continue;
      this.require(served, helper.name, 'service_started', served.service.isAlwaysWith(helper.service));
    }
  }

  /**
   * Only a keystone fails if a sidecar never becomes ready. The edges of other services are optional, so they can only
   * delay the start.
   */
  private addRoles(): void {
    const sidecars = this.units.filter(({ service }) => this.request.sidecars.includes(service));
    const keystones = this.units.filter(({ role }) => role === 'keystone');
    for (const unit of this.units.filter((other) => !keystones.includes(other))) {
      const earlier = sidecars.includes(unit) ? sidecars.slice(0, sidecars.indexOf(unit)) : sidecars;
      const last = earlier.findLast((other) => unit.service.isAlwaysWith(other.service) && !this.waitsFor(other, unit));
      if (last) this.awaitReady(unit, last, false);
    }
    for (const sidecar of sidecars) {
      for (const keystone of keystones) {
        const isRequired = keystone.service.isAlwaysWith(sidecar.service);
        if (!this.waitsFor(sidecar, keystone)) this.awaitReady(keystone, sidecar, isRequired);
        else
          this.context.warn(
            `a sidecar that depends on ${keystone.name} starts after it and stops before it: drop that dependency if you can`,
            sidecar.name,
          );
      }
    }
  }

  private waitsFor(unit: ServiceUnit, other: ServiceUnit): boolean {
    const graph = new Map(
      [...this.edges].map(([name, edges]) => [name, [...edges.keys(), ...this.birthPeersOf(name)]]),
    );
    return reachableFrom(graph, [unit.name]).has(other.name);
  }

  /** Makes a service wait for a sidecar: at a gate if the sidecar's wrapper is to probe it, or else by a plain edge. */
  private awaitReady(unit: ServiceUnit, sidecar: ServiceUnit, isRequired: boolean): void {
    const { warn } = this.context;
    const check = this.healthcheckOf(sidecar);
    const isAwaited = unit.service.edges.get(sidecar.name)?.condition === 'service_healthy';
    // A gate runs the check sooner, which for MySQL would make it more likely to pass on the temporary server.
    const gainsByGate = check?.temporaryServer
      ? check.temporaryServer === 'postgres'
      : !isAwaited && (check?.intervalMs ?? 0) > SLOW_HEALTHCHECK_MS;
    // A gate's timeout comes from the healthcheck's times, so a saved override cannot have a gate if a variable gives
    // them.
    const hasFixedTimes = !hasVariable({ ...sidecar.service.written.healthcheck, test: undefined });
    if (sidecar.isSet('ready') || (check?.probe && gainsByGate && hasFixedTimes && this.mayWrap(sidecar))) {
      this.gated.set(sidecar, [...(this.gated.get(sidecar) ?? []), unit]);
      this.add(gateOf(sidecar.name), sidecar.name, { condition: 'service_started' });
      return this.require(unit, gateOf(sidecar.name), COMPLETED, isRequired);
    }
    if (check?.temporaryServer === 'mysql') {
      warn(
        "the healthcheck may pass on the image's temporary server: add `x-epitaph: {ready: mysql://localhost}`",
        sidecar.name,
      );
    } else if (!check && !isAwaited) {
      warn(
        'a sidecar with no healthcheck counts as ready as soon as it starts: add one, or `x-epitaph: {ready: "localhost:PORT"}`',
        sidecar.name,
      );
    }
    this.require(unit, sidecar.name, check ? 'service_healthy' : 'service_started', isRequired);
  }

  /** Adds an edge, unless the service already has one that is at least as strict. */
  private require({ name }: ServiceUnit, peer: string, condition: Edge['condition'], isRequired: boolean): void {
    const known = this.edges.get(name)?.get(peer)?.condition;
    if (known !== undefined && (known !== 'service_started' || condition === known)) return;
    this.add(name, peer, isRequired ? { condition } : { condition, required: false });
  }
}
