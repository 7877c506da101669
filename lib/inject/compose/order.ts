// Compose starts the services in order, by depends_on. Unlike a wrapper, it knows which containers it has just started,
// and when it was told to leave the dependencies alone.
import { findCycle, reachableFrom } from '../../config/cycles.js';
import { awaitsEnd, peerNames } from '../../config/dependencies.js';
import { type Circumstances, isCalledJob, type Member } from './member.js';
import { COMPLETED, type Edge, hasVariable } from './model.js';
import { type Healthcheck, readHealthcheck } from './readiness.js';
import type { Request } from './request.js';
import { restartPolicy } from './restarts.js';

/** A check that Docker runs less often than this would hold the start up for longer than a gate does. */
const LONGEST_INTERVAL_MS = 5000;

/** A gate is a service that exits 0 once a sidecar's wrapper is ready, which compose could not see otherwise. */
export function gateOf(sidecar: string): string {
  return `epitaph-wait-${sidecar}`;
}

export class Order {
  /** The edges to add, by service and then by the service that it depends on. */
  readonly added = new Map<string, Record<string, Edge>>();
  /** The sidecars that have a gate, each with those that wait at it. */
  readonly gated = new Map<Member, Member[]>();
  /** Every edge: those of the file, and those that were added. */
  private readonly edges = new Map<string, Map<string, Edge>>();

  /** `mayWrap` says whether a wrapper that the user did not ask for would do no harm. */
  constructor(
    private readonly members: readonly Member[],
    private readonly request: Request,
    private readonly circumstances: Circumstances,
    private readonly mayWrap: (member: Member) => boolean,
  ) {
    for (const { name, edges } of request.all) this.edges.set(name, new Map(edges));
    for (const member of members) this.addSteps(member);
    this.refuseDeadlock();
    for (const member of members) this.addBirths(member);
    this.addRoles();
    for (const member of members) this.addDeaths(member);
  }

  /** These services, and all that compose starts for them. */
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

  private named(names: readonly string[]): Member[] {
    return this.members.filter(({ name }) => names.includes(name));
  }

  private healthcheckOf(member: Member): Healthcheck | undefined {
    return readHealthcheck(member, this.circumstances.isSaved);
  }

  private addSteps(member: Member): void {
    const { service, steps } = member;
    for (const step of this.request.all.filter(({ name }) => steps.includes(name) && name !== member.name)) {
      const { name } = step;
      const refuse = (problem: string): never =>
        service.refuse(`birth-deps: it waits for ${name}:succeeded, but ${problem}`);
      const [wrapped] = this.named([name]);
      if (!wrapped) refuse(`${name} is skipped: use depends_on with ${COMPLETED} instead`);
      if (!JSON.stringify(service.written).toLowerCase().includes(`${name.toLowerCase()}:succeeded`))
        refuse('through a variable, which compose would not follow: write it out');
      if (!service.isAlwaysWith(step))
        refuse(`the profile of ${name} may be off: give it those of ${member.name}, or none`);
      if (step.replicas !== 1) refuse(`compose can follow only one container: give ${name} one replica`);
      if (restartPolicy(step).when === 'always' || wrapped?.given.settings.restart === 'always')
        refuse(`${name} is always restarted: give it restart: on-failure, or none`);
      if (this.request.sidecars.includes(step))
        refuse(`${name} is a sidecar, which runs until it is stopped: take that role away`);
      // If the edge were not required, compose would only warn of a failure.
      this.add(member.name, name, { condition: COMPLETED, required: true });
    }
  }

  private refuseDeadlock(): void {
    // A name alone stands for the start of the command, which a wrapper may put off.
    const containerOf = (name: string): string => `${name}/container`;
    const waitsFor = new Map<string, string[]>();
    for (const [name, edges] of this.edges) {
      const before = [...edges].map(([peer, edge]) =>
        edge.condition === 'service_started' ? containerOf(peer) : peer,
      );
      waitsFor.set(containerOf(name), before);
      waitsFor.set(name, [containerOf(name), ...this.birthsOf(name).filter((peer) => peer !== name)]);
    }
    const names = [...new Set(findCycle(waitsFor)?.map((step) => step.split('/')[0] ?? ''))];
    this.request.all
      .find(({ name }) => name === names[0])
      ?.refuse(
        `by depends_on and birth-deps, these wait for each other, so none would start: ${[...names, names[0]].join(' -> ')}; remove one of those waits`,
      );
  }

  private birthsOf(name: string): string[] {
    return this.named([name]).flatMap(({ given }) => peerNames(given.settings['birth-deps']));
  }

  /** The wrapper does the waiting. The edges are there so that `compose run` starts what it waits for. */
  private addBirths(member: Member): void {
    const { name, service, given } = member;
    // Docker's checks run while the wrapper waits, and could call the service unhealthy before its command has begun.
    const isChecked = [...this.edges.values()].some((edges) => edges.get(name)?.condition === 'service_healthy');
    for (const peer of this.named(this.birthsOf(name))) {
      if (this.neededBy(peer.name).has(name)) continue;
      const check = peer.isSet('ready') ? undefined : this.healthcheckOf(peer);
      const awaitsReady = given.settings['birth-deps'].some(({ label }) => label === `${peer.name}:ready`);
      const condition = check && awaitsReady && (isChecked || !check.probe) ? 'service_healthy' : 'service_started';
      this.require(member, peer.name, condition, service.isAlwaysWith(peer.service));
    }
    const end = given.settings['birth-deps'].find(
      (one) => one.kind === 'peer' && awaitsEnd(one) && one.condition !== 'succeeded',
    );
    const isDeclared = member.isSet('run-id') || isCalledJob(this.request, this.circumstances);
    if (end?.kind !== 'peer' || isDeclared) return;
    service.refuse(
      `birth-deps: its wrapper would miss ${end.label} if that came before its own start: wait for ${end.name}:succeeded, run the job with \`epitaph compose\`, or give every service a run-id that is new each time`,
    );
  }

  /** A helper has to exist before what it serves can end. */
  private addDeaths(helper: Member): void {
    for (const served of this.named(peerNames(helper.given.settings['death-deps']))) {
      if (this.neededBy(helper.name).has(served.name) || served.steps.includes(helper.name)) continue;
      this.require(served, helper.name, 'service_started', served.service.isAlwaysWith(helper.service));
    }
  }

  /** Only a keystone fails over a sidecar that is never ready. For the others, a wait that we add delays the start at most. */
  private addRoles(): void {
    const sidecars = this.members.filter(({ service }) => this.request.sidecars.includes(service));
    const keystones = this.members.filter(({ role }) => role === 'keystone');
    for (const member of this.members.filter((one) => !keystones.includes(one))) {
      const earlier = sidecars.includes(member) ? sidecars.slice(0, sidecars.indexOf(member)) : sidecars;
      const last = earlier.findLast((one) => member.service.isAlwaysWith(one.service) && !this.waitsFor(one, member));
      if (last) this.awaitReady(member, last, false);
    }
    for (const sidecar of sidecars) {
      for (const keystone of keystones) {
        const isRequired = keystone.service.isAlwaysWith(sidecar.service);
        if (!this.waitsFor(sidecar, keystone)) this.awaitReady(keystone, sidecar, isRequired);
        else
          this.circumstances.warn(
            `a sidecar that depends on ${keystone.name} starts after it and stops before it: drop that dependency if you can`,
            sidecar.name,
          );
      }
    }
  }

  private waitsFor(member: Member, other: Member): boolean {
    const graph = new Map([...this.edges].map(([name, edges]) => [name, [...edges.keys(), ...this.birthsOf(name)]]));
    return reachableFrom(graph, [member.name]).has(other.name);
  }

  private awaitReady(member: Member, sidecar: Member, isRequired: boolean): void {
    const { warn } = this.circumstances;
    const check = this.healthcheckOf(sidecar);
    const isAwaited = member.service.edges.get(sidecar.name)?.condition === 'service_healthy';
    // A check that MySQL's temporary server passes would pass all the more often if it came sooner.
    const gainsByGate = check?.temporaryServer
      ? check.temporaryServer === 'postgres'
      : !isAwaited && (check?.intervalMs ?? 0) > LONGEST_INTERVAL_MS;
    // A gate has a timeout, which a saved override cannot work out from a variable.
    const hasFixedTimes = !hasVariable({ ...sidecar.service.written.healthcheck, test: undefined });
    if (sidecar.isSet('ready') || (check?.probe && gainsByGate && hasFixedTimes && this.mayWrap(sidecar))) {
      this.gated.set(sidecar, [...(this.gated.get(sidecar) ?? []), member]);
      this.add(gateOf(sidecar.name), sidecar.name, { condition: 'service_started' });
      return this.require(member, gateOf(sidecar.name), COMPLETED, isRequired);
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
    this.require(member, sidecar.name, check ? 'service_healthy' : 'service_started', isRequired);
  }

  /** Adds an edge, unless one that asks for as much is there. */
  private require({ name }: Member, peer: string, condition: Edge['condition'], isRequired: boolean): void {
    const known = this.edges.get(name)?.get(peer)?.condition;
    if (known !== undefined && (known !== 'service_started' || condition === known)) return;
    this.add(name, peer, isRequired ? { condition } : { condition, required: false });
  }
}
